//! The stack machine. It records the calls that a pickle asks for, and makes none of them.

use std::collections::HashMap;
use std::io::{BufRead, Read, Take};

use super::object::{Id, Instance, Object, Pickle};
use super::op::*;
use crate::checkpoint::error::{Cause, refuse};
use crate::checkpoint::input::little_endian;
use crate::checkpoint::limits;
use crate::state::Value;

/// Reads one pickle, of protocol 2 to 5, and leaves `reader` just after it.
pub fn unpickle(reader: &mut dyn BufRead) -> Result<Pickle, Cause> {
    let mut machine = Machine {
        reader: reader.take(limits::INDEX_BYTES),
        pickle: Pickle::default(),
        stack: Vec::new(),
        marks: Vec::new(),
        memo: HashMap::new(),
    };
    for _ in 0..limits::STEPS {
        let opcode = machine.number(1)? as u8;
        if opcode == STOP {
            let (root, len) = (machine.pop()?, limits::INDEX_BYTES - machine.reader.limit());
            return Ok(Pickle { root, len, ..machine.pickle });
        }
        machine.step(opcode)?;
    }
    refuse!(Limit, "its pickle is past the limit of {} instructions", limits::STEPS)
}

struct Machine<'a> {
    reader: Take<&'a mut dyn BufRead>,
    pickle: Pickle,
    stack: Vec<Id>,
    /// The heights of the stack at which groups of items start.
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

fn damaged(what: &str) -> Cause {
    Cause::Damaged(format!("its pickle is damaged: {what}"))
}

impl Machine<'_> {
    fn step(&mut self, opcode: u8) -> Result<(), Cause> {
        match opcode {
            PROTO => drop(self.number(1)?),
            FRAME => drop(self.number(8)?),
            MARK => self.marks.push(self.stack.len()),
            POP => drop(self.pop()?),
            POP_MARK => drop(self.pop_marked()?),
            DUP => self.stack.push(self.top()?),
            BINPUT | LONG_BINPUT | MEMOIZE => {
                let slot = match opcode {
                    MEMOIZE => self.memo.len() as u64,
                    _ => self.number(if opcode == BINPUT { 1 } else { 4 })?,
                };
                self.memo.insert(slot, self.top()?);
            }
            BINGET | LONG_BINGET => {
                let slot = self.number(if opcode == BINGET { 1 } else { 4 })?;
                let id = self
                    .memo
                    .get(&slot)
                    .ok_or_else(|| damaged("it recalls what it never stored"))?;
                self.stack.push(*id);
            }
            APPEND | APPENDS | ADDITEMS => {
                let new = if opcode == APPEND { self.pop_many(1)? } else { self.pop_marked()? };
                match self.top_object()? {
                    Object::List(items) => items.extend(new),
                    Object::Instance(instance) => instance.items.extend(new),
                    _ => return Err(damaged("it appends to what is not a list")),
                }
            }
            SETITEM | SETITEMS => {
                let new = if opcode == SETITEM { self.pop_many(2)? } else { self.pop_marked()? };
                match self.top_object()? {
                    Object::Dict(entries) => entries.extend(pairs(&new)?),
                    Object::Instance(instance) => instance.entries.extend(pairs(&new)?),
                    _ => return Err(damaged("it sets a key in what is not a dict")),
                }
            }
            BUILD => {
                let state = self.pop()?;
                if let Object::Instance(instance) = self.top_object()? {
                    instance.state = Some(state);
                }
            }
            _ => {
                let object = self.build(opcode)?;
                let id = self.add(object);
                self.stack.push(id);
            }
        }
        Ok(())
    }

    /// Runs an instruction that makes a new object.
    fn build(&mut self, opcode: u8) -> Result<Object, Cause> {
        Ok(match opcode {
            NONE => Object::None,
            NEWTRUE | NEWFALSE => Object::Bool(opcode == NEWTRUE),
            BININT1 => Object::Int(self.number(1)? as i64),
            BININT2 => Object::Int(self.number(2)? as i64),
            BININT => Object::Int((self.number(4)? as i32).into()),
            // Python 2 wrote 64-bit integers as text.
            INT => Object::Int(self.line()?.parse().map_err(|_| damaged("an integer is not one"))?),
            LONG1 | LONG4 => {
                let bytes = self.counted(if opcode == LONG1 { 1 } else { 4 })?;
                match Value::from_signed_bytes(&bytes) {
                    Value::Int(number) => Object::Int(number),
                    _ => Object::BigInt(bytes),
                }
            }
            BINFLOAT => Object::Float(f64::from_bits(self.number(8)?.swap_bytes())),

            SHORT_BINUNICODE => Object::Str(self.text(1)?),
            BINUNICODE => Object::Str(self.text(4)?),
            BINUNICODE8 => Object::Str(self.text(8)?),
            // Python 2 had one type for text and bytes.
            SHORT_BINSTRING | BINSTRING => {
                let bytes = self.counted(if opcode == BINSTRING { 4 } else { 1 })?;
                String::from_utf8(bytes).map_or_else(|e| Object::Bytes(e.into_bytes()), Object::Str)
            }
            SHORT_BINBYTES => Object::Bytes(self.counted(1)?),
            BINBYTES => Object::Bytes(self.counted(4)?),
            BINBYTES8 | BYTEARRAY8 => Object::Bytes(self.counted(8)?),

            EMPTY_TUPLE => Object::Tuple(Vec::new()),
            TUPLE1 | TUPLE2 | TUPLE3 => {
                Object::Tuple(self.pop_many(usize::from(opcode - TUPLE1) + 1)?)
            }
            TUPLE => Object::Tuple(self.pop_marked()?),
            EMPTY_LIST | EMPTY_SET => Object::List(Vec::new()),
            LIST | FROZENSET => Object::List(self.pop_marked()?),
            EMPTY_DICT => Object::Dict(Vec::new()),
            DICT => Object::Dict(pairs(&self.pop_marked()?)?),

            GLOBAL => global(&self.line()?, &self.line()?)?,
            STACK_GLOBAL => {
                let (name, module) = (self.pop()?, self.pop()?);
                let names = self.pickle.str(module).zip(self.pickle.str(name));
                let (module, name) = names.ok_or_else(|| damaged("a class's name is not text"))?;
                global(module, name)?
            }
            REDUCE | NEWOBJ | NEWOBJ_EX => {
                let parts = self.pop_many(if opcode == NEWOBJ_EX { 3 } else { 2 })?;
                instance(parts[0], parts[1])
            }
            OBJ => {
                let parts = self.pop_marked()?;
                let (class, arguments) = parts.split_first().ok_or_else(empty_stack)?;
                instance(*class, self.add(Object::Tuple(arguments.to_vec())))
            }
            BINPERSID => Object::Persistent(self.pop()?),
            _ => {
                return Err(damaged(&format!(
                    "{opcode:#04x} is no instruction that PyTorch writes"
                )));
            }
        })
    }

    fn add(&mut self, object: Object) -> Id {
        self.pickle.objects.push(object);
        (self.pickle.objects.len() - 1) as Id
    }

    fn top(&self) -> Result<Id, Cause> {
        self.stack.last().copied().ok_or_else(empty_stack)
    }

    fn top_object(&mut self) -> Result<&mut Object, Cause> {
        let id = self.top()?;
        Ok(&mut self.pickle.objects[id as usize])
    }

    fn pop(&mut self) -> Result<Id, Cause> {
        self.stack.pop().ok_or_else(empty_stack)
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Id>, Cause> {
        let start = self.stack.len().checked_sub(count).ok_or_else(empty_stack)?;
        Ok(self.stack.drain(start..).collect())
    }

    fn pop_marked(&mut self) -> Result<Vec<Id>, Cause> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop_many(count.ok_or_else(empty_stack)?)
    }

    fn ran_out(&self) -> Cause {
        match self.reader.limit() {
            0 => Cause::Limit(format!(
                "its pickle is past the limit of {} bytes",
                limits::INDEX_BYTES
            )),
            _ => Cause::truncated("its pickle ends early"),
        }
    }

    fn number(&mut self, width: usize) -> Result<u64, Cause> {
        let mut bytes = [0; 8];
        match self.reader.read_exact(&mut bytes[..width]) {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Err(self.ran_out()),
            other => Ok(other.map(|()| little_endian(&bytes))?),
        }
    }

    /// Reads a length of `width` bytes and then that many bytes, allocating only as they arrive.
    fn counted(&mut self, width: usize) -> Result<Vec<u8>, Cause> {
        let (len, mut bytes) = (self.number(width)?, Vec::new());
        (&mut self.reader).take(len).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == len { Ok(bytes) } else { Err(self.ran_out()) }
    }

    fn text(&mut self, width: usize) -> Result<String, Cause> {
        let text = String::from_utf8(self.counted(width)?);
        Ok(text.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }

    fn line(&mut self) -> Result<String, Cause> {
        let mut bytes = Vec::new();
        self.reader.read_until(b'\n', &mut bytes)?;
        let line = bytes.strip_suffix(b"\n").ok_or_else(|| self.ran_out())?;
        Ok(String::from_utf8_lossy(line).into_owned())
    }
}

fn empty_stack() -> Cause {
    damaged("it takes more from the stack than is there")
}

fn pairs(items: &[Id]) -> Result<Vec<(Id, Id)>, Cause> {
    let (pairs, []) = items.as_chunks() else { return Err(damaged("a key has no value")) };
    Ok(pairs.iter().map(|&[key, value]| (key, value)).collect())
}

fn global(module: &str, name: &str) -> Result<Object, Cause> {
    // Two recalled strings are copied here, so their length is what bounds the memory.
    if module.len() + name.len() > limits::CLASS_NAME_BYTES {
        refuse!(Limit, "a class's name is past the limit of {} bytes", limits::CLASS_NAME_BYTES);
    }
    let module = if module == "__builtin__" { "builtins" } else { module };
    Ok(Object::Global(format!("{module}.{name}")))
}

fn instance(callable: Id, arguments: Id) -> Object {
    let (items, entries) = (Vec::new(), Vec::new());
    Object::Instance(Box::new(Instance { callable, arguments, state: None, items, entries }))
}
