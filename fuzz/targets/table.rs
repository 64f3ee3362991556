//! CSV tables, and every way to read their columns.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let Ok(table) = forge::data::CsvOptions::new().parse(file) else { return };
    for column in table.columns().into_iter().take(20) {
        if let Ok(numbers) = table.numbers_or(&[column], 0.0) {
            assert!(numbers.to_vec::<f32>().iter().all(|number| number.is_finite()));
        }
        if let Ok((labels, classes)) = table.classes(column) {
            assert_eq!(labels.max().item::<i64>() + 1, classes.len() as i64);
        }
    }
});
