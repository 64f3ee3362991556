use super::*;
use crate::kernel::vector::{Vector, for_each_vector};

const SHAPES: [[usize; 3]; 14] = [
    [0, 3, 2],
    [2, 0, 3],
    [2, 3, 0],
    [1, 1, 1],
    [1, 70, 33],
    [3, 19, 7],
    [5, 8, 16],
    [10, 17, 9],
    [13, 257, 41],
    [20, 31, 273],
    [67, 530, 24],
    [100, 2, 1],
    [7, 5, 113],
    [56, 3, 81],
];

/// Row-major, column-major, padded, spread out and broadcast.
fn strides(rows: usize, cols: usize) -> [[usize; 2]; 5] {
    [[cols, 1], [1, rows], [1, rows + 19], [2 * cols + 1, 2], [0, 1]]
}

/// Exactly as many values as the matrix reaches, so that a memory checker sees any overrun.
fn values<T: Float>([rows, cols]: [usize; 2], strides: [usize; 2], unit: f64) -> Vec<T> {
    let len = rows.saturating_sub(1) * strides[0] + cols.saturating_sub(1) * strides[1] + 1;
    (0..len).map(|i| T::of((((i * i + 3 * i) % 13) as f64 - 6.0) * unit)).collect()
}

/// Small integers are exact in any order of summation, so the results must be equal.
fn matches_plain<T: Gemm + std::fmt::Debug>(choose: fn(&Matrix<T>, &Matrix<T>) -> Routine<T>) {
    for [m, k, n] in SHAPES {
        for (a_strides, b_strides) in
            strides(m, k).into_iter().flat_map(|a| strides(k, n).map(|b| (a, b)))
        {
            let (a, b) = (values::<T>([m, k], a_strides, 1.0), values([k, n], b_strides, 1.0));
            let a = Matrix::strided(&a, [m, k], a_strides);
            let b = Matrix::strided(&b, [k, n], b_strides);
            let mut product = vec![T::ZERO; m * n];
            plain_matmul(a, b, &mut product);

            let bias: Vec<T> = (0..n).map(|j| T::of(j as f64)).collect();
            for (write, bias) in [(Write::Over, &[][..]), (Write::Over, &bias), (Write::Add, &[])] {
                let kept = if write == Write::Add { T::ONE } else { T::ZERO };
                let mut expected = vec![T::ONE; m * (n + 1)];
                let mut actual = expected.clone();
                (0..m * n).for_each(|i| {
                    expected[i + i / n] = product[i] + *bias.get(i % n).unwrap_or(&kept)
                });
                let c = MatrixMut::strided(&mut actual, m, n, n + 1);
                split(a, b, bias, c, write, choose(&a, &b), 2);
                assert_eq!(actual, expected, "{m}x{k}x{n}, strides {a_strides:?} {b_strides:?}");
            }
        }
    }
}

#[test]
fn f32_matches_the_plain_product() {
    matches_plain(f32::routine);
}

#[test]
fn the_tiles_of_every_vector_type_match_the_plain_product() {
    fn check<V: Vector>() {
        matches_plain(|a, b| match (a.rows <= thin::FEW_ROWS, b.row_stride, b.col_stride) {
            (true, 1, _) if a.col_stride == 1 => thin::by_dot_products::<V>,
            (true, _, 1) => thin::by_scaled_rows::<V>,
            _ => blocked::product::<V>,
        });
    }
    for_each_vector!(check());
}

#[test]
fn the_ladder_matches_the_plain_product() {
    matches_plain(|_, _| by_ladder);
}

#[test]
fn f64_matches_the_plain_product() {
    matches_plain(f64::routine);
}

#[test]
fn the_bits_do_not_depend_on_the_number_of_parts() {
    for [m, k, n] in SHAPES {
        let (a, b) = (values::<f32>([m, k], [k, 1], 0.1), values([k, n], [n, 1], 0.3));
        let in_parts = |parts| {
            let (a, b) = (Matrix::row_major(&a, m, k), Matrix::row_major(&b, k, n));
            let mut c = vec![0.0; m * n];
            let out = MatrixMut::row_major(&mut c, m, n);
            split(a, b, &[], out, Write::Over, f32::routine(&a, &b), parts);
            c
        };
        assert!([2, 3, 8].into_iter().all(|parts| in_parts(parts) == in_parts(1)));
    }
}

#[test]
#[should_panic(expected = "reaches position 6 of 6")]
fn a_matrix_that_overruns_its_slice_is_refused() {
    Matrix::strided(&[0.0; 6], [2, 3], [4, 1]);
}
