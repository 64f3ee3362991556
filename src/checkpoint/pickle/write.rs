//! Writing a pickle, in the part of protocol 2 that PyTorch's safe loader accepts.

use super::op;

/// A pickle under construction. Each method but [`op`](Self::op) pushes one object on the stack.
#[derive(Debug, Default)]
pub struct Pickler {
    bytes: Vec<u8>,
    steps: usize,
}

impl Pickler {
    /// Writes an instruction that has no operand, such as `op::MARK`.
    pub fn op(&mut self, opcode: u8) {
        self.op_with(opcode, &[]);
    }

    /// Writes an instruction, and then the bytes of its operand.
    pub fn op_with(&mut self, opcode: u8, operand: &[u8]) {
        self.bytes.push(opcode);
        self.bytes.extend(operand);
        self.steps += 1;
    }

    /// Pushes an integer, with `self.op_with` and the first of these instructions that can hold it.
    /// Every operand is little-endian.
    ///
    /// | Instruction | Operand |
    /// |---|---|
    /// | `op::BININT1` | a `u8` |
    /// | `op::BININT2` | a `u16` |
    /// | `op::BININT` | an `i32` |
    /// | `op::LONG1` | one byte that counts the rest (8 will do), then the number in two's complement |
    // EXERCISE pickle_int
    pub fn int(&mut self, number: i64) {
        if let Ok(small) = u8::try_from(number) {
            self.op_with(op::BININT1, &[small]);
        } else if let Ok(medium) = u16::try_from(number) {
            self.op_with(op::BININT2, &medium.to_le_bytes());
        } else if let Ok(large) = i32::try_from(number) {
            self.op_with(op::BININT, &large.to_le_bytes());
        } else {
            self.op_with(op::LONG1, &[&[8], &number.to_le_bytes()[..]].concat());
        }
    }

    /// Pushes a truth value.
    pub fn bool(&mut self, truth: bool) {
        self.op(if truth { op::NEWTRUE } else { op::NEWFALSE });
    }

    /// Pushes a float: the one thing in a pickle that is big-endian.
    pub fn float(&mut self, number: f64) {
        self.op_with(op::BINFLOAT, &number.to_be_bytes());
    }

    /// Pushes a string.
    pub fn str(&mut self, text: &str) {
        self.op_with(op::BINUNICODE, &(text.len() as u32).to_le_bytes());
        self.bytes.extend(text.as_bytes());
    }

    /// Pushes the function or class with a dotted `name`, such as `collections.OrderedDict`.
    pub fn global(&mut self, name: &str) {
        let (module, name) = name.rsplit_once('.').unwrap_or(("builtins", name));
        self.op_with(op::GLOBAL, format!("{module}\n{name}\n").as_bytes());
    }

    /// Pushes bytes. Protocol 2 has no instruction for them, so they go as text to be encoded.
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.global("_codecs.encode");
        self.op(op::MARK);
        self.str(&bytes.iter().copied().map(char::from).collect::<String>());
        self.str("latin1");
        self.op(op::TUPLE);
        self.op(op::REDUCE);
    }

    /// The number of instructions so far.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// Everything that was written.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}
