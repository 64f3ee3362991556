//! The protobuf wire format: a message is a run of numbered fields, each a number or some bytes.
//!
//! Bytes that nobody asks for are skipped, so a graph can be listed without reading its weights.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::input::{Input, Section, little_endian};
use crate::checkpoint::limits;

pub enum Field {
    /// An integer, or the bits of a float.
    Number(u64),
    /// Where in the file some text, a message or packed numbers lie.
    Bytes(Range<u64>),
}

/// How each number of a packed field is written.
#[derive(Clone, Copy)]
pub enum Packing {
    Varint,
    Fixed(usize),
}

pub struct Wire<'a> {
    input: &'a Input<'a>,
    reader: BufReader<Section<'a>>,
    position: u64,
    fields_read: usize,
}

fn damaged() -> Cause {
    Cause::Damaged("the ONNX graph is damaged".into())
}

impl<'a> Wire<'a> {
    pub fn new(input: &'a Input) -> Self {
        let reader = BufReader::new(input.section(0..input.len()));
        Self { input, reader, position: 0, fields_read: 0 }
    }

    /// Calls `visit` with the number and the contents of each field of `message`.
    pub fn fields(
        &mut self,
        message: Field,
        mut visit: impl FnMut(&mut Self, u64, Field) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let Field::Bytes(message) = message else { return Err(damaged()) };
        self.seek(message.start);
        while self.position < message.end {
            self.fields_read += 1;
            if self.fields_read > limits::STEPS {
                refuse!(Limit, "the ONNX graph is past the limit of {} fields", limits::STEPS);
            }
            let tag = self.number(Packing::Varint)?;
            let field = match tag & 7 {
                0 => Field::Number(self.number(Packing::Varint)?),
                1 => Field::Number(self.number(Packing::Fixed(8))?),
                5 => Field::Number(self.number(Packing::Fixed(4))?),
                2 => {
                    let len = self.number(Packing::Varint)?;
                    Field::Bytes(self.input.range(self.position, len, "the ONNX graph")?)
                }
                _ => return Err(damaged()),
            };
            let end = if let Field::Bytes(range) = &field { range.end } else { self.position };
            if end > message.end {
                return Err(damaged());
            }
            visit(self, tag >> 3, field)?;
            self.seek(end);
        }
        Ok(())
    }

    pub fn text(&mut self, field: Field) -> Result<String, Cause> {
        let Field::Bytes(range) = field else { return Err(damaged()) };
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.seek(range.start);
        self.read(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The key and the value of a `StringStringEntryProto`.
    pub fn text_pair(&mut self, field: Field) -> Result<(String, String), Cause> {
        let mut pair = (String::new(), String::new());
        self.fields(field, |wire, number, field| {
            match number {
                1 => pair.0 = wire.text(field)?,
                2 => pair.1 = wire.text(field)?,
                _ => {}
            }
            Ok(())
        })?;
        Ok(pair)
    }

    /// Calls `visit` with the one number in `field`, or with each of those packed in it.
    pub fn numbers(
        &mut self,
        field: Field,
        packing: Packing,
        mut visit: impl FnMut(u64),
    ) -> Result<(), Cause> {
        match field {
            Field::Number(number) => visit(number),
            Field::Bytes(range) => {
                self.seek(range.start);
                while self.position < range.end {
                    visit(self.number(packing)?);
                }
            }
        }
        Ok(())
    }

    fn number(&mut self, packing: Packing) -> Result<u64, Cause> {
        let mut bytes = [0; 8];
        if let Packing::Fixed(width) = packing {
            self.read(&mut bytes[..width])?;
            return Ok(little_endian(&bytes));
        }
        // Seven bits a byte, the lowest first. The top bit says that more follow.
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            self.read(&mut bytes[..1])?;
            number |= u64::from(bytes[0] & 0x7f) << shift;
            if bytes[0] < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged())
    }

    fn read(&mut self, target: &mut [u8]) -> Result<(), Cause> {
        self.position = self.input.range(self.position, target.len() as u64, "the ONNX graph")?.end;
        Ok(self.reader.read_exact(target)?)
    }

    fn seek(&mut self, position: u64) {
        match position.checked_sub(self.position) {
            Some(ahead) if ahead <= self.reader.buffer().len() as u64 => {
                self.reader.consume(ahead as usize)
            }
            _ => self.reader = BufReader::new(self.input.section(position..self.input.len())),
        }
        self.position = position;
    }
}
