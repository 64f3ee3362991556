use super::*;

const SHAPES: [[usize; 3]; 12] = [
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
fn matches_plain<T: Gemm + std::fmt::Debug>() {
    for [m, k, n] in SHAPES {
        for (a_strides, b_strides) in
            strides(m, k).into_iter().flat_map(|a| strides(k, n).map(|b| (a, b)))
        {
            let (a, b) = (values::<T>([m, k], a_strides, 1.0), values([k, n], b_strides, 1.0));
            let a = Matrix::strided(&a, [m, k], a_strides);
            let b = Matrix::strided(&b, [k, n], b_strides);
            let mut product = vec![T::ZERO; m * n];
            plain_matmul(a, b, &mut product);

            for (write, kept) in [(Write::Over, T::ZERO), (Write::Add, T::ONE)] {
                let mut expected = vec![T::ONE; m * (n + 1)];
                let mut actual = expected.clone();
                (0..m * n).for_each(|i| expected[i + i / n] = product[i] + kept);
                gemm(a, b, MatrixMut::strided(&mut actual, m, n, n + 1), write);
                assert_eq!(actual, expected, "{m}x{k}x{n}, strides {a_strides:?} {b_strides:?}");
            }
        }
    }
}

#[test]
fn f32_matches_the_plain_product() {
    matches_plain::<f32>();
}

#[test]
fn f64_matches_the_plain_product() {
    matches_plain::<f64>();
}

#[test]
fn the_bits_do_not_depend_on_the_number_of_parts() {
    for [m, k, n] in SHAPES {
        let (a, b) = (values::<f32>([m, k], [k, 1], 0.1), values([k, n], [n, 1], 0.3));
        let in_parts = |parts| {
            let (a, b) = (Matrix::row_major(&a, m, k), Matrix::row_major(&b, k, n));
            let mut c = vec![0.0; m * n];
            split(a, b, MatrixMut::row_major(&mut c, m, n), Write::Over, f32::by_tiles, parts);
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
