use super::*;

fn matches_plain_arithmetic<V: Vector>() {
    let values: Vec<f32> = (1..=300).map(|i| i as f32).collect();
    for len in 0..=V::LANES + 1 {
        // Exactly `len` values, so that a memory checker sees any overrun.
        let (from, mut to) = (values[..len].to_vec(), vec![-1.0; len]);
        let (x, used) = (V::load(&from), len.min(V::LANES));
        (x.mul_add(x, V::splat(3.0)) - x * V::splat(2.0) + x).store(&mut to);
        let mut expected: Vec<_> = from[..used].iter().map(|x| x * x + 3.0 - x).collect();
        expected.resize(len, -1.0);
        assert_eq!(to, expected);
        assert_eq!(x.sum(), from[..used].iter().sum::<f32>());
    }

    let mut square = std::array::from_fn(|i| V::load(&values[i * V::LANES..]));
    V::transpose(&mut square);
    for (j, column) in square[..V::LANES].iter().enumerate() {
        let mut lanes = vec![0.0; V::LANES];
        column.store(&mut lanes);
        assert!((0..V::LANES).all(|i| lanes[i] == values[i * V::LANES + j]));
    }
}

#[test]
fn every_vector_type_matches_plain_arithmetic() {
    for_each_vector!(matches_plain_arithmetic());
}
