//! Printing arrays the way numpy does.

use std::fmt;

use super::{Array, DType};

/// An array of more elements than this shows only the `EDGE` first and last of each dim.
const SUMMARISE_ABOVE: usize = 1000;
const EDGE: usize = 3;
const LINE_WIDTH: usize = 75;
const DIGITS: usize = 8;

/// A precision, as in `{:.3}`, sets the most digits after the point.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.numel() == 0 {
            return f.write_str("[]");
        }
        if self.ndim() == 0 && self.dtype().is_float() && f.precision().is_none() {
            return f.write_str(&lone_float(self.item(), self.dtype()));
        }
        let cut = |size: usize| self.numel() > SUMMARISE_ABOVE && size > 2 * EDGE;
        let cuts: Vec<bool> = self.shape().iter().map(|&size| cut(size)).collect();
        let mut shown = self.clone();
        for (dim, _) in (0..).zip(&cuts).filter(|(_, cut)| **cut) {
            let ends = [shown.slice(dim, ..EDGE), shown.slice(dim, -(EDGE as isize)..)];
            shown = Array::cat(&ends, dim);
        }
        let cells = cells(&shown, f.precision().unwrap_or(DIGITS));
        match cells.as_slice() {
            [cell] if self.ndim() == 0 && cell.ends_with('.') => write!(f, "{cell}0"),
            [cell] if self.ndim() == 0 => f.write_str(cell.trim()),
            _ => f.write_str(&block(&cells, shown.shape(), &cuts, 1)),
        }
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} {:?}{}",
            self.dtype(),
            self.shape(),
            if self.ndim() > 1 { "\n" } else { " " }
        )?;
        fmt::Display::fmt(self, f)
    }
}

/// The cells in brackets, for a block that lies `depth` brackets deep.
fn block(cells: &[String], shape: &[usize], cuts: &[bool], depth: usize) -> String {
    let part = |cells: &[String]| match shape {
        [_] => cells[0].clone(),
        _ => block(cells, &shape[1..], &cuts[1..], depth + 1),
    };
    let mut parts: Vec<_> = cells.chunks(cells.len() / shape[0]).map(part).collect();
    if cuts[0] {
        parts.insert(EDGE, "...".into());
    }
    let (mut text, mut column) = (format!("[{}", parts[0]), depth + parts[0].len());
    for part in &parts[1..] {
        if shape.len() == 1 && column + 1 + part.len() + depth <= LINE_WIDTH {
            text.push(' ');
            column += 1;
        } else {
            text.truncate(text.trim_end().len());
            text += &("\n".repeat((shape.len() - 1).max(1)) + &" ".repeat(depth));
            column = depth;
        }
        text += part;
        column += part.len();
    }
    text + "]"
}

/// Each element as text, all of one width.
fn cells(array: &Array, digits: usize) -> Vec<String> {
    let word = |flag: &bool| if *flag { " True" } else { "False" }.to_string();
    let cells: Vec<String> = match array.dtype() {
        DType::Bool => array.to_vec().iter().map(word).collect(),
        DType::I64 => array.to_vec().iter().map(i64::to_string).collect(),
        float => float_cells(&array.to_vec(), float, digits),
    };
    let width = cells.iter().map(String::len).max().unwrap_or(0);
    cells.iter().map(|cell| format!("{cell:>width$}")).collect()
}

/// The size from which floats are written in scientific notation.
fn too_large(dtype: DType, lone: bool) -> f64 {
    match (dtype, lone) {
        (DType::F32, _) => 1e6,
        (_, false) => 1e8,
        (_, true) => 1e16,
    }
}

/// A 0-d float, with every digit that it takes to identify it.
fn lone_float(x: f64, dtype: DType) -> String {
    let scientific = x != 0.0 && !(1e-4..too_large(dtype, true)).contains(&x.abs());
    match float_parts(x, dtype, scientific, usize::MAX) {
        (word, ..) if !x.is_finite() => word.to_lowercase(),
        (whole, fraction, _) if !scientific => format!("{whole}.{fraction:0<1}"),
        (whole, fraction, power) if fraction.is_empty() => format!("{whole}e{power:+03}"),
        (whole, fraction, power) => format!("{whole}.{fraction}e{power:+03}"),
    }
}

/// Floats with their points lined up, in scientific notation if their sizes call for it.
fn float_cells(values: &[f64], dtype: DType, digits: usize) -> Vec<String> {
    let sizes = || values.iter().map(|x| x.abs()).filter(|x| x.is_finite() && *x > 0.0);
    let (least, most) = (sizes().fold(f64::MAX, f64::min), sizes().fold(0.0, f64::max));
    let too_small = if dtype == DType::F32 { f64::from(1e-4f32) } else { 1e-4 };
    let scientific = most >= too_large(dtype, false) || least < too_small || most / least > 1e3;

    let parts: Vec<_> = values.iter().map(|&x| float_parts(x, dtype, scientific, digits)).collect();
    let width = parts.iter().map(|(_, fraction, _)| fraction.len()).max().unwrap_or(0);
    let power_width = if parts.iter().any(|(_, _, power)| power.abs() >= 100) { 4 } else { 3 };
    let cell = |(x, (whole, fraction, power)): (&f64, (String, String, i32))| match x {
        x if !x.is_finite() => x.to_string().to_lowercase(),
        _ if scientific => format!("{whole}.{fraction:0<width$}e{power:+0power_width$}"),
        _ => format!("{whole}.{fraction:<width$}"),
    };
    values.iter().zip(parts).map(cell).collect()
}

/// The digits before and after the point, as few as identify the value, and the power of ten.
fn float_parts(x: f64, dtype: DType, scientific: bool, digits: usize) -> (String, String, i32) {
    let split = |text: String| {
        let (number, power) = text.split_once('e').unwrap_or((&text, "0"));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        (whole.to_string(), fraction.trim_end_matches('0').to_string(), power.parse().unwrap_or(0))
    };
    let shortest = split(match (dtype, scientific) {
        (DType::F32, true) => format!("{:e}", x as f32),
        (DType::F32, false) => format!("{}", x as f32),
        (_, true) => format!("{x:e}"),
        (_, false) => format!("{x}"),
    });
    match (shortest.1.len() <= digits, scientific) {
        (true, _) => shortest,
        (false, true) => split(format!("{x:.digits$e}")),
        (false, false) => split(format!("{x:.digits$}")),
    }
}
