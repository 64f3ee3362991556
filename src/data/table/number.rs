//! Numbers as spreadsheets write them: `1234.5`, `1,234.5`, `1.234,5` or `1 234,5`.

/// The character before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

/// What stands for no value in the files of spreadsheets, R, pandas and databases.
pub(super) fn is_missing(cell: &str) -> bool {
    ["", "NA", "N/A", "#N/A", "NaN", "null"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

pub(super) fn is_number(cell: &str) -> bool {
    parse(cell, DecimalMark::Point).or_else(|| parse(cell, DecimalMark::Comma)).is_some()
}

/// The finite number in `cell`. Any other punctuation must stand between groups of three digits.
pub(super) fn parse(cell: &str, mark: DecimalMark) -> Option<f64> {
    let (decimal, grouping) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let (sign, digits) = match cell.strip_prefix(['-', '−']) {
        Some(digits) => ("-", digits),
        None => ("+", cell.strip_prefix('+').unwrap_or(cell)),
    };
    let (whole, fraction) = digits.split_once(decimal).unwrap_or((digits, ""));
    let groups: Vec<&str> = whole.split([grouping, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect();
    if let [first, others @ ..] = &groups[..]
        && !others.is_empty()
    {
        let is_group =
            |group: &&str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
        if !(1..=3).contains(&first.len()) || first.starts_with('0') || !others.iter().all(is_group)
        {
            return None;
        }
    }
    let point = if fraction.is_empty() { "" } else { "." };
    let number: f64 = [sign, &groups.concat(), point, fraction].concat().parse().ok()?;
    number.is_finite().then_some(number)
}

/// The mark that `cells` show, if they show just one. `1,5` shows a comma, and `1,500` shows nothing.
pub(super) fn detect_mark<'a>(cells: impl Iterator<Item = &'a str>) -> Option<DecimalMark> {
    let mut marks = cells.filter(|cell| cell.contains(['.', ','])).filter_map(|cell| {
        match (parse(cell, DecimalMark::Point), parse(cell, DecimalMark::Comma)) {
            (Some(_), None) => Some(DecimalMark::Point),
            (None, Some(_)) => Some(DecimalMark::Comma),
            _ => None,
        }
    });
    let first = marks.next()?;
    marks.all(|mark| mark == first).then_some(first)
}

/// The number in `cell`, or what is wrong with it. With no `mark`, both must give the same number.
pub(super) fn read(cell: &str, mark: Option<DecimalMark>) -> Result<f64, String> {
    if let Some(truth) = ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word)) {
        return Ok(truth as f64);
    }
    let number = match mark {
        Some(mark) => parse(cell, mark),
        None => match (parse(cell, DecimalMark::Point), parse(cell, DecimalMark::Comma)) {
            (Some(point), Some(comma)) if point != comma => {
                return Err(format!(
                    "could be {point} or {comma}: say which with `CsvOptions::decimal_comma`"
                ));
            }
            (point, comma) => point.or(comma),
        },
    };
    match number {
        Some(number) if (number as f32).is_finite() => Ok(number),
        Some(_) => Err("is too large for an f32".into()),
        None if is_number(cell) => Err("has the wrong decimal mark for this table".into()),
        None => Err("is not a number".into()),
    }
}
