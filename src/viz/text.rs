//! Numbers and labels as they appear in pictures.

/// `text` made safe between tags and inside quotes, in both SVG and HTML.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' | '<' | '>' | '"' | '\'' => escaped += &format!("&#{};", u32::from(c)),
            '\n' | '\t' => escaped.push(c),
            '\r' => {}
            // XML has no way to write these.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// `x` to about `digits` significant digits, without trailing zeros.
pub(super) fn number(x: f64, digits: usize) -> String {
    if x == 0.0 {
        return "0".into();
    }
    if !x.is_finite() {
        return x.to_string();
    }
    let rounded: f64 = format!("{x:.0$e}", digits - 1).parse().unwrap_or(x);
    match rounded.abs() {
        ..1e-3 | 1e6.. => format!("{rounded:e}"),
        _ if x.fract() == 0.0 => x.to_string(),
        _ => rounded.to_string(),
    }
}

/// The length of the longest of `labels`, in characters.
pub(super) fn longest(labels: impl IntoIterator<Item = impl AsRef<str>>) -> f64 {
    labels.into_iter().map(|label| label.as_ref().chars().count()).max().unwrap_or(0) as f64
}

/// The smallest and the largest of the finite `values`.
pub(super) fn finite_range(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let finite = values.into_iter().filter(|x| x.is_finite());
    finite.map(|x| (x, x)).reduce(|(low, high), (x, _)| (low.min(x), high.max(x)))
}
