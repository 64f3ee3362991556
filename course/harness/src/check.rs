//! Comparisons whose failures show the input, the expected and the actual, and the likely mistake.

use std::fmt::{Debug, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::child::message_of;

/// How many numbers of a long list a failure shows.
const SHOWN: usize = 12;
/// How many characters of an input or a value a failure shows.
const WIDTH: usize = 600;

/// Numbers that can be compared: an `f32`, an `f64`, or a slice, array or `Vec` of them.
pub trait ToNumbers {
    /// The numbers, flat and in order.
    fn to_numbers(&self) -> Vec<f64>;
}

impl ToNumbers for f64 {
    fn to_numbers(&self) -> Vec<f64> {
        vec![*self]
    }
}

impl ToNumbers for f32 {
    fn to_numbers(&self) -> Vec<f64> {
        vec![f64::from(*self)]
    }
}

impl<T: ToNumbers> ToNumbers for [T] {
    fn to_numbers(&self) -> Vec<f64> {
        self.iter().flat_map(T::to_numbers).collect()
    }
}

impl<T: ToNumbers, const N: usize> ToNumbers for [T; N] {
    fn to_numbers(&self) -> Vec<f64> {
        self.as_slice().to_numbers()
    }
}

impl<T: ToNumbers> ToNumbers for Vec<T> {
    fn to_numbers(&self) -> Vec<f64> {
        self.as_slice().to_numbers()
    }
}

impl<T: ToNumbers + ?Sized> ToNumbers for &T {
    fn to_numbers(&self) -> Vec<f64> {
        T::to_numbers(self)
    }
}

/// What a failure says besides the values.
struct Story {
    what: String,
    inputs: Vec<(String, String)>,
    mistake: Option<String>,
    otherwise: Option<String>,
}

impl Story {
    fn new(what: String) -> Self {
        Self { what, inputs: Vec::new(), mistake: None, otherwise: None }
    }

    #[track_caller]
    fn fail(self, detail: &str, expected: &str, actual: &str) -> ! {
        let mut text = format!("wrong: {}{detail}", self.what);
        for (name, input) in &self.inputs {
            let _ =
                write!(text, "\n  input:    {name} = {}", input.replace('\n', "\n            "));
        }
        let _ = write!(text, "\n  expected: {expected}\n  actual:   {actual}");
        if let Some(mistake) = self.mistake.or(self.otherwise) {
            let _ = write!(text, "\n  likely:   {mistake}");
        }
        panic!("{text}");
    }
}

/// The builder methods that both kinds of comparison have.
macro_rules! story_methods {
    () => {
        /// Shows an input if the comparison fails.
        pub fn input(mut self, name: &str, input: impl Debug) -> Self {
            self.story.inputs.push((name.to_owned(), show(&input)));
            self
        }

        /// Names a likely mistake if the comparison fails and `seen` is true. The first one wins.
        pub fn mistake_if(mut self, seen: bool, advice: impl Into<String>) -> Self {
            if seen {
                self.story.mistake.get_or_insert(advice.into());
            }
            self
        }

        /// Gives advice if the comparison fails and no listed mistake fits.
        pub fn otherwise(mut self, advice: impl Into<String>) -> Self {
            self.story.otherwise = Some(advice.into());
            self
        }
    };
}

/// A comparison of numbers within a tolerance, begun by [`numbers`].
#[must_use = "nothing is compared until `expect` is called"]
pub struct Numbers {
    story: Story,
    actual: Vec<f64>,
    wrong_answers: Vec<(Vec<f64>, String)>,
    tolerance: f64,
}

/// Begins to compare the numbers `actual`. `what` names them, as in "the gradient of x".
pub fn numbers(what: impl Into<String>, actual: impl ToNumbers) -> Numbers {
    let (story, actual) = (Story::new(what.into()), actual.to_numbers());
    Numbers { story, actual, wrong_answers: Vec::new(), tolerance: 1e-5 }
}

impl Numbers {
    story_methods!();

    /// Allows each number to be off by `tolerance * (1 + |expected|)`. The default is `1e-5`.
    pub fn tolerance(mut self, tolerance: f64) -> Self {
        self.tolerance = tolerance;
        self
    }

    /// Names a likely mistake if the numbers are this wrong answer.
    pub fn mistake(mut self, wrong: impl ToNumbers, advice: impl Into<String>) -> Self {
        self.wrong_answers.push((wrong.to_numbers(), advice.into()));
        self
    }

    /// Panics unless every number is close to the expected one. NaN matches only NaN.
    #[track_caller]
    pub fn expect(mut self, expected: impl ToNumbers) {
        let expected = expected.to_numbers();
        let Some(at) = self.first_difference(&expected) else { return };
        let fits =
            self.wrong_answers.iter().find(|(wrong, _)| self.first_difference(wrong).is_none());
        if let Some((_, advice)) = fits {
            self.story.mistake = Some(advice.clone());
        }
        let detail = match (self.actual.len(), expected.len()) {
            (1, 1) => String::new(),
            (found, wanted) if found != wanted => format!(": {found} numbers instead of {wanted}"),
            (len, _) => format!(", first at index {at} of {len}"),
        };
        self.story.fail(&detail, &show_around(&expected, at), &show_around(&self.actual, at))
    }

    fn first_difference(&self, other: &[f64]) -> Option<usize> {
        if self.actual.len() != other.len() {
            return Some(0);
        }
        let close = |a: f64, b: f64| {
            let near = b.is_finite() && (a - b).abs() <= self.tolerance * (1.0 + b.abs());
            near || a == b || (a.is_nan() && b.is_nan())
        };
        self.actual.iter().zip(other).position(|(&a, &b)| !close(a, b))
    }
}

/// An exact comparison, begun by [`value`].
#[must_use = "nothing is compared until `expect` is called"]
pub struct Check<T> {
    story: Story,
    actual: T,
}

/// Begins to compare `actual` exactly: a shape, a list of names, a count, some bytes.
pub fn value<T: Debug>(what: impl Into<String>, actual: T) -> Check<T> {
    Check { story: Story::new(what.into()), actual }
}

impl<T: Debug> Check<T> {
    story_methods!();

    /// Names a likely mistake if the value is this wrong answer.
    pub fn mistake<U>(self, wrong: U, advice: impl Into<String>) -> Self
    where
        T: PartialEq<U>,
    {
        let seen = self.actual == wrong;
        self.mistake_if(seen, advice)
    }

    /// Panics unless the value equals `expected`.
    #[track_caller]
    pub fn expect<U: Debug>(self, expected: U)
    where
        T: PartialEq<U>,
    {
        if self.actual != expected {
            self.story.fail("", &show(&expected), &show(&self.actual));
        }
    }

    /// Panics unless the value has a property, which `expected` puts in words.
    #[track_caller]
    pub fn expect_that(self, expected: &str, holds: impl FnOnce(&T) -> bool) {
        if !holds(&self.actual) {
            self.story.fail("", expected, &show(&self.actual));
        }
    }
}

/// Runs `work`, which must panic, and returns the panic's message. A `todo!()` does not count.
#[track_caller]
pub fn panics<T>(what: &str, work: impl FnOnce() -> T) -> String {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(_) => panic!("{what} should panic, but it returned"),
        Err(payload) => message_of(&*payload).to_owned(),
    }
}

fn show(value: &dyn Debug) -> String {
    let mut text = format!("{value:?}");
    if text.len() > WIDTH {
        text.truncate(text.floor_char_boundary(WIDTH));
        text.push_str(" ...");
    }
    text
}

/// The numbers around index `at`. That one has all its digits, so that the difference shows.
fn show_around(numbers: &[f64], at: usize) -> String {
    let show = |index: usize| match numbers[index] {
        x if index != at && (x as f32).is_normal() => format!("{:?}", x as f32),
        x => format!("{x:?}"),
    };
    if let [one] = numbers {
        return format!("{one:?}");
    }
    let start = at.saturating_sub(SHOWN / 4).min(numbers.len().saturating_sub(SHOWN));
    let end = numbers.len().min(start + SHOWN);
    let shown: Vec<_> = (start..end).map(show).collect();
    let before = if start > 0 { format!("({start} more), ") } else { String::new() };
    let after = if end < numbers.len() { ", ..." } else { "" };
    format!("[{before}{}{after}]", shown.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_shows_the_values_and_the_mistake_that_fits() {
        let message = panics("a wrong sum", || {
            numbers("the sum", [1.0, 5.0])
                .input("x", [2, 3])
                .mistake([1.0, 4.0], "not this")
                .mistake([1.0, 5.0], "but this")
                .otherwise("nor this")
                .expect([1.0, 6.0]);
        });
        let expected = "wrong: the sum, first at index 1 of 2\n  input:    x = [2, 3]\n  \
                        expected: [1.0, 6.0]\n  actual:   [1.0, 5.0]\n  likely:   but this";
        assert_eq!(message, expected);
    }

    #[test]
    fn special_values_match_only_themselves() {
        let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.0];
        for (i, a) in special.into_iter().enumerate() {
            for (j, b) in special.into_iter().enumerate() {
                assert_eq!(
                    catch_unwind(|| numbers("x", a).expect(b)).is_ok(),
                    i == j,
                    "{a} and {b}"
                );
            }
        }
    }

    #[test]
    fn a_tiny_difference_shows() {
        let check = || numbers("x", [2.0, 1.0 + 1e-9]).tolerance(1e-12).expect([2.0, 1.0]);
        assert!(panics("a tiny difference", check).contains("[2.0, 1.000000001]"));
    }

    #[test]
    fn a_prefix_is_not_a_match() {
        assert!(
            panics("a short list", || numbers("x", [1.0]).expect([1.0, 2.0]))
                .contains("instead of 2")
        );
    }
}
