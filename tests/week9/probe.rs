//! A number that knows where it came from, and takes notes of the arithmetic done with it.

use std::cmp::Ordering;
use std::ops::{Add, AddAssign, Mul, Sub};
use std::sync::Mutex;

use forge::ladder::Scalar;

/// A place in one of a kernel's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub operand: u8,
    pub index: u32,
}

/// One operation, and the places that its two sides came from. A computed value has none.
#[derive(Clone, Copy)]
pub struct Note {
    pub is_product: bool,
    pub places: [Option<Place>; 2],
}

static NOTES: Mutex<Vec<Note>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Debug)]
pub struct Probe {
    value: f64,
    place: Option<Place>,
    /// The longest chain of additions that led to this value, each waiting for the one before.
    pub chain: u32,
}

/// An operand of `len` ones, with this number.
pub fn operand(operand: u8, len: usize) -> Vec<Probe> {
    let at = |index| Probe { value: 1.0, place: Some(Place { operand, index }), chain: 0 };
    (0..len as u32).map(at).collect()
}

/// The operations of `kernel`, in order.
pub fn notes_of<R>(kernel: impl FnOnce() -> R) -> (R, Vec<Note>) {
    NOTES.lock().unwrap().clear();
    let result = kernel();
    (result, std::mem::take(&mut NOTES.lock().unwrap()))
}

/// The index in operand 0 and the index in operand 1 of each product of the two.
pub fn products(notes: &[Note]) -> Vec<[usize; 2]> {
    let indices = |note: &Note| {
        let of = |operand| note.places.iter().flatten().find(|place| place.operand == operand);
        Some([of(0)?.index as usize, of(1)?.index as usize])
    };
    notes.iter().filter(|note| note.is_product).filter_map(indices).collect()
}

impl Probe {
    fn note(self, other: Probe, is_product: bool) {
        if self.place.or(other.place).is_some() {
            NOTES.lock().unwrap().push(Note { is_product, places: [self.place, other.place] });
        }
    }

    fn with(self, other: Probe, value: f64, is_product: bool) -> Probe {
        self.note(other, is_product);
        Probe { value, place: None, chain: self.chain.max(other.chain) + u32::from(!is_product) }
    }
}

impl Scalar for Probe {
    const ZERO: Probe = Probe { value: 0.0, place: None, chain: 0 };
}

impl Add for Probe {
    type Output = Probe;
    fn add(self, other: Probe) -> Probe {
        self.with(other, self.value + other.value, false)
    }
}

impl Sub for Probe {
    type Output = Probe;
    fn sub(self, other: Probe) -> Probe {
        self.with(other, self.value - other.value, false)
    }
}

impl Mul for Probe {
    type Output = Probe;
    fn mul(self, other: Probe) -> Probe {
        self.with(other, self.value * other.value, true)
    }
}

impl AddAssign for Probe {
    fn add_assign(&mut self, other: Probe) {
        *self = *self + other;
    }
}

impl PartialEq for Probe {
    fn eq(&self, other: &Probe) -> bool {
        self.value == other.value
    }
}

impl PartialOrd for Probe {
    fn partial_cmp(&self, other: &Probe) -> Option<Ordering> {
        self.value.partial_cmp(&other.value)
    }
}
