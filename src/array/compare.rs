//! Comparisons, which give masks, and what can be done with a mask.

use super::elementwise::{choose, map, zip};
use super::{Array, DType, Operand, convert_pair, with_element, with_number};

#[derive(Clone, Copy)]
enum Test {
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[track_caller]
fn compare(op: &str, a: &Array, test: Test, b: &Array) -> Array {
    with_number!(a.dtype().promote(b.dtype()).or_number(), T => match test {
        Test::Equal => zip(op, a, b, |a: T, b| a == b),
        Test::Less => zip(op, a, b, |a: T, b| a < b),
        Test::LessOrEqual => zip(op, a, b, |a: T, b| a <= b),
        Test::Greater => zip(op, a, b, |a: T, b| a > b),
        Test::GreaterOrEqual => zip(op, a, b, |a: T, b| a >= b),
    })
}

impl Array {
    /// Elementwise `==`.
    #[track_caller]
    pub fn eq(&self, other: impl Operand<Array>) -> Array {
        compare("eq", self, Test::Equal, &other.into_operand(self.dtype()))
    }

    /// Elementwise `!=`.
    #[track_caller]
    pub fn ne(&self, other: impl Operand<Array>) -> Array {
        compare("ne", self, Test::Equal, &other.into_operand(self.dtype())).logical_not()
    }

    /// Elementwise `<`.
    #[track_caller]
    pub fn lt(&self, other: impl Operand<Array>) -> Array {
        compare("lt", self, Test::Less, &other.into_operand(self.dtype()))
    }

    /// Elementwise `<=`.
    #[track_caller]
    pub fn le(&self, other: impl Operand<Array>) -> Array {
        compare("le", self, Test::LessOrEqual, &other.into_operand(self.dtype()))
    }

    /// Elementwise `>`.
    #[track_caller]
    pub fn gt(&self, other: impl Operand<Array>) -> Array {
        compare("gt", self, Test::Greater, &other.into_operand(self.dtype()))
    }

    /// Elementwise `>=`.
    #[track_caller]
    pub fn ge(&self, other: impl Operand<Array>) -> Array {
        compare("ge", self, Test::GreaterOrEqual, &other.into_operand(self.dtype()))
    }

    /// Which elements are NaN.
    pub fn isnan(&self) -> Array {
        self.ne(self)
    }

    /// Which elements are infinite.
    pub fn isinf(&self) -> Array {
        self.abs().eq(f64::INFINITY)
    }

    /// Which elements are neither NaN nor infinite.
    pub fn isfinite(&self) -> Array {
        self.abs().lt(f64::INFINITY)
    }

    /// Which elements are false or zero.
    pub fn logical_not(&self) -> Array {
        map(self, |x: bool| !x)
    }

    /// Where both are true or non-zero.
    #[track_caller]
    pub fn logical_and(&self, other: &Array) -> Array {
        zip("logical_and", self, other, |a: bool, b| a & b)
    }

    /// Where either is true or non-zero.
    #[track_caller]
    pub fn logical_or(&self, other: &Array) -> Array {
        zip("logical_or", self, other, |a: bool, b| a | b)
    }

    /// Where exactly one is true or non-zero.
    #[track_caller]
    pub fn logical_xor(&self, other: &Array) -> Array {
        zip("logical_xor", self, other, |a: bool, b| a ^ b)
    }

    /// Whether `|self - other| <= atol + rtol |other|` everywhere. NaN is close to nothing.
    #[track_caller]
    pub fn allclose(&self, other: &Array, rtol: f64, atol: f64) -> bool {
        let close =
            |a: f64, b: f64| a == b || b.is_finite() && (a - b).abs() <= atol + rtol * b.abs();
        !zip("allclose", self, other, close).values().contains(&false)
    }

    /// PyTorch's `where`: `if_true` where this mask holds, and `if_false` elsewhere.
    #[track_caller]
    pub fn where_cond(&self, if_true: impl Operand<Array>, if_false: impl Operand<Array>) -> Array {
        let (if_true, if_false) = convert_pair(if_true, if_false);
        self.choose("where", &if_true, &if_false)
    }

    /// A copy with `value` wherever `mask` holds. The dtype stays the same.
    #[track_caller]
    pub fn masked_fill(&self, mask: &Array, value: impl Operand<Array>) -> Array {
        mask.choose("masked_fill", &value.into_operand(self.dtype()).to(self.dtype()), self)
    }

    #[track_caller]
    fn choose(&self, op: &str, a: &Array, b: &Array) -> Array {
        self.check_mask(op);
        with_element!(a.dtype().promote(b.dtype()), T => choose::<T>(op, self, a, b))
    }

    #[track_caller]
    pub(super) fn check_mask(&self, op: &str) {
        let dtype = self.dtype();
        assert!(
            dtype == DType::Bool,
            "{op}: the mask is {dtype}, not bool: make it with a comparison"
        );
    }
}
