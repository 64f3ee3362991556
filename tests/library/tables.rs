//! CSV tables, as people save them.

use forge::Array;
use forge::data::{CsvOptions, Error, Table};

const CLEAN: &str = "mass,price,kind\n1.5,1200.25,cat\n-2,3,\"big, dog\"\n0.125,4,cat\n";

fn parse(text: &str) -> Result<Table, Error> {
    CsvOptions::new().parse(text.as_bytes())
}

fn contents(bytes: &[u8]) -> Result<(Array, Array, Vec<String>), Error> {
    let table = CsvOptions::new().parse(bytes)?;
    let (labels, classes) = table.classes("kind")?;
    Ok((table.numbers(&table.columns_except(&["kind"])?)?, labels, classes))
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let german = "mass;price;kind\n1,5;1.200,25;cat\n-2;3;big, dog\n0,125;4;cat\n";
    let files = [
        CLEAN.to_string(),
        german.into(),
        german.replace("1.200", "1\u{202f}200").replace('-', "−"),
        german.replace(';', "\t"),
        german.replace(';', " | "),
        format!("sep=;\n{german}"),
        format!("Pets, by mass;;\n;;\n{german};;\n"),
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n , ,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace("1200.25", "\"1,200.25\"").replace("kind", " Kind "),
        CLEAN.replace("0.125", "mass,price,kind\n1.25E-01"),
        format!("Pets\nWeighed in May, 2024\n\n{}", CLEAN.trim_end()),
    ];
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = (
        Array::from([[1.5f32, 1200.25], [-2.0, 3.0], [0.125, 4.0]]),
        Array::from([1i64, 0, 1]),
        vec!["big, dog".to_string(), "cat".into()],
    );
    for bytes in files.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(contents(&bytes).unwrap(), expected, "{}", bytes.escape_ascii());
    }
}

#[test]
fn a_doubtful_table_is_refused_with_the_line_and_the_cause() {
    let cases: [(&[u8], &str); 17] = [
        (b"", "it is empty"),
        (b"x,kind\n", "no rows"),
        (b"x,kind\r\n\r\n1,a\r\n\r\n,b\r\n", "line 5 has no value in the column \"x\""),
        (b"x,kind\n1,\"a\nb\"\n2,NA\n", "line 4 has no value in the column \"kind\""),
        (b"x,kind\n1,a\n5 kg,b\n", "line 3, column \"x\": \"5 kg\" is not a number"),
        (b"x,kind\n1e39,a\n", "too large"),
        (b"x;kind\n1.200;a\n7;b\n", "line 2, column \"x\": \"1.200\" could be 1.2 or 1200"),
        (b"x,kind\n\"1,200\",a\n", "could be 1200 or 1.2"),
        (b"x,kind\n1,a\n2,b, c\n3,d\n", "line 3 has 3 cells, but there are 2 columns"),
        (b"x,y,kind\n1,2,a\n3,b\n4,5,c\n", "line 3 has 2 cells"),
        (b"x,kind\n1,\"a\n2,b\n3,c\n", "line 2 opens a quote"),
        (b"x,kind\n1,a\n2,caf\xe9\n", "line 3 is not UTF-8"),
        (b"5.1,cat\n4.9,dog\n", "line 1 holds numbers"),
        (b"x,label\n1,a\n", "no column \"kind\", only [\"x\", \"label\"]"),
        (b"x,kind\n1,big cat\n2,big  cat.\n", "line 3, column \"kind\": \"big  cat.\" differs"),
        (b"x,x,kind\n1,2,a\n", "2 columns are called \"x\""),
        (b"x,kind\n1,cat\n2,Cat\n", "line 3, column \"kind\": \"Cat\" differs from \"cat\""),
    ];
    for (bytes, cause) in cases {
        let error = contents(bytes).unwrap_err().to_string();
        assert!(error.contains(cause), "{}: {error}", bytes.escape_ascii());
    }
}

#[test]
fn options_settle_what_the_file_cannot() {
    let first = |options: CsvOptions, text: &str| {
        options.parse(text.as_bytes()).unwrap().numbers(&["x"]).unwrap().get::<f32>(&[0, 0])
    };
    assert_eq!(first(CsvOptions::new().decimal_comma(true), "x;y\n1.200;1\n"), 1200.0);
    assert_eq!(first(CsvOptions::new().decimal_comma(false), "x;y\n1.200;1\n"), 1.2);
    assert_eq!(first(CsvOptions::new().header_line(2), "Made by,me\nx,y\n3,4\n"), 3.0);
    assert_eq!(first(CsvOptions::new().names(&["y", "x"]), "1,2\n3,4\n"), 2.0);
    assert_eq!(first(CsvOptions::new().delimiter(b';'), "x\n1,5\n2,5\n"), 1.5);
    // Another column may show what the mark is.
    assert_eq!(first(CsvOptions::new(), "x;y\n1.200;0,5\n"), 1200.0);
}

#[test]
fn missing_values_can_be_filled_or_dropped() {
    let table = parse("x,y\n1,\nNA,true\n3,FALSE\n").unwrap();
    assert_eq!(table.numbers_or(&["y", "x"], 9.0).unwrap().to_vec::<i64>(), [9, 1, 1, 9, 0, 3]);
    let complete = table.drop_missing(&["x", "y"]).unwrap();
    assert_eq!((complete.len(), complete.line(0)), (1, 4));
}

#[test]
fn text_keeps_its_punctuation_and_numeric_classes_sort_by_value() {
    let table =
        parse(",text,stars\n0,\"so; so,\r\n\"\"good\"\"\",10\n1,né; sûr,2\n2,NA,2.0\n").unwrap();
    assert_eq!(table.columns(), ["Unnamed: 0", "text", "stars"]);
    assert_eq!(table.text("text").unwrap(), ["so; so,\n\"good\"", "né; sûr", "NA"]);
    let (labels, classes) = table.classes("stars").unwrap();
    assert_eq!((labels.to_vec::<i64>(), classes), (vec![1, 0, 0], vec!["2".into(), "10".into()]));
    assert_eq!(parse("0,1,2\n5,3,4\n").unwrap().columns(), ["0", "1", "2"]);
}

#[test]
fn one_class_in_two_unicode_forms_is_not_taken_for_two() {
    let table = parse("x,place\n1,caf\u{e9}\n2,cafe\u{301}\n").unwrap();
    assert!(table.classes("place").unwrap_err().to_string().contains("spell each class one way"));
}
