//! Pickles. They are run, and what they build is compared as Python text, so any spelling will do.

use forge::checkpoint::exercises::{Pickler, TensorRecord, pickle_tensor};
use forge_harness::value;

/// The stack that the pickle `code` leaves.
fn run(mut code: &[u8]) -> Vec<String> {
    fn take<'a>(code: &mut &'a [u8], len: usize) -> &'a [u8] {
        code.split_off(..len)
            .expect("the pickle ends within an instruction: is an operand too short?")
    }
    fn integer(bytes: &[u8], signed: bool) -> i128 {
        let sign = if signed && bytes.last() >= Some(&0x80) { -1 } else { 0 };
        bytes.iter().rev().fold(sign, |number, &byte| number << 8 | i128::from(byte))
    }
    let (mut stack, mut marks) = (Vec::<String>::new(), Vec::new());
    while let Some(&opcode) = code.split_off_first() {
        let height = stack.len();
        let mut pop = |count: usize| {
            let start = height.checked_sub(count);
            stack.split_off(start.expect("an instruction needs more than is on the stack"))
        };
        let tuple = |items: Vec<String>| {
            format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
        };
        let object = match opcode {
            b'(' => {
                marks.push(height);
                continue;
            }
            b'K' => integer(take(&mut code, 1), false).to_string(),
            b'M' => integer(take(&mut code, 2), false).to_string(),
            b'J' => integer(take(&mut code, 4), true).to_string(),
            0x8a => {
                let len = take(&mut code, 1)[0];
                integer(take(&mut code, len.into()), true).to_string()
            }
            b'X' => {
                let len = integer(take(&mut code, 4), false);
                format!("'{}'", String::from_utf8_lossy(take(&mut code, len as usize)))
            }
            b'c' => {
                let len =
                    code.split_inclusive(|&byte| byte == b'\n').take(2).map(<[u8]>::len).sum();
                String::from_utf8_lossy(take(&mut code, len)).trim_end().replace('\n', ".")
            }
            0x88 => "True".into(),
            0x89 => "False".into(),
            b')' => "()".into(),
            0x85..=0x87 => tuple(pop(usize::from(opcode - 0x84))),
            b't' => tuple(pop(
                height.saturating_sub(marks.pop().expect("a TUPLE has no MARK before it"))
            )),
            b'R' => {
                let call = pop(2);
                assert!(
                    call[1].starts_with('('),
                    "REDUCE needs a tuple of arguments on top, but finds {}: for no arguments, write MARK and TUPLE",
                    call[1]
                );
                call.concat()
            }
            b'Q' => format!("persistent{}", pop(1)[0]),
            _ => panic!(
                "{opcode:#04x} is no instruction for an integer or a tensor: is an operand too long?"
            ),
        };
        stack.push(object);
    }
    assert!(marks.is_empty(), "a MARK is never closed by a TUPLE");
    stack
}

fn name(opcode: u8) -> &'static str {
    match opcode {
        b'K' => "BININT1",
        b'M' => "BININT2",
        b'J' => "BININT",
        0x8a => "LONG1",
        _ => "no instruction for an integer",
    }
}

#[track_caller]
pub fn expect_integer(number: i64, opcode: u8) {
    let mut pickler = Pickler::default();
    pickler.int(number);
    let bytes = pickler.into_bytes();
    value("the instruction", bytes.first().map_or("nothing", |&byte| name(byte)))
        .input("number", number)
        .mistake_if(
            number < 0 && matches!(bytes.first(), Some(b'K' | b'M')),
            "BININT1 and BININT2 have no sign, so they cannot hold a negative number",
        )
        .otherwise(
            "take the first instruction that can hold the number: mind the ends of each range",
        )
        .expect(name(opcode));
    let mut reversed = bytes.clone();
    reversed[bytes.len().min(if opcode == 0x8a { 2 } else { 1 })..].reverse();
    let (read, expected) = (run(&bytes), [number.to_string()]);
    value("what Python reads", read)
        .input("number", number)
        .input("bytes", format!("{bytes:02x?}"))
        .mistake_if(
            run(&reversed) == expected,
            "the bytes are reversed: operands are little-endian",
        )
        .expect(expected);
}

pub fn small_integers_take_few_bytes() {
    for (number, opcode) in [
        (0, b'K'),
        (200, b'K'),
        (255, b'K'),
        (256, b'M'),
        (784, b'M'),
        (65_535, b'M'),
        (65_536, b'J'),
        (200_704, b'J'),
    ] {
        expect_integer(number, opcode);
    }
}

pub fn negative_and_large_integers_keep_their_values() {
    for number in [-1, -300, i32::MAX, i32::MIN] {
        expect_integer(number.into(), b'J');
    }
    for number in [1 << 31, (1 << 32) - 1, -(1 << 31) - 1, 0x0123_4567_89ab, i64::MAX, i64::MIN] {
        expect_integer(number, 0x8a);
    }
}

pub const MATRIX: TensorRecord = TensorRecord {
    rebuild: "torch._utils._rebuild_tensor_v2",
    storage_class: "torch.FloatStorage",
    key: "7",
    storage_len: 6,
    shape: &[2, 3],
    dtype: None,
};

pub fn pickled(tensor: &TensorRecord) -> String {
    let mut pickler = Pickler::default();
    pickle_tensor(&mut pickler, tensor);
    let mut stack = run(&pickler.into_bytes());
    value("the stack after the pickle", &stack)
        .otherwise("a call ends with the TUPLE of its arguments and then REDUCE")
        .expect_that("one object", |stack| stack.len() == 1);
    value("the call", &stack[0])
        .otherwise("OrderedDict has to be called: push it, an empty tuple, and REDUCE")
        .expect_that("`collections.OrderedDict()` among the arguments", |call| {
            call.contains("OrderedDict()")
        });
    stack.remove(0)
}

pub fn a_matrix_is_a_call_to_rebuild() {
    let expected = "torch._utils._rebuild_tensor_v2(persistent('storage', torch.FloatStorage, '7', 'cpu', 6), \
                    0, (2, 3), (3, 1), False, collections.OrderedDict())";
    let actual = pickled(&MATRIX);
    value("the call", &actual)
        .input("tensor", MATRIX)
        .mistake_if(
            !actual.contains("persistent"),
            "the storage is a plain tuple: BINPERSID makes it a persistent id",
        )
        .mistake_if(
            actual.contains("(1, 2)"),
            "those strides are column-major: the last dimension has stride 1",
        )
        .mistake_if(actual.contains("(12, 4)"), "strides count elements, not bytes")
        .mistake_if(
            actual.contains("(6, 3)"),
            "a stride is the product of the sizes after its own, not including it",
        )
        .mistake_if(actual.contains("'torch."), "a class is pushed with `global`, not as a string")
        .expect(expected);
}

pub fn tensors_of_any_rank_and_dtype_are_pickled() {
    for (shape, storage_len, ending) in [
        (&[][..], 1, "1), 0, (), (), False"),
        (&[70_000], 70_000, "70000), 0, (70000,), (1,), False"),
        (&[2, 3, 4, 5, 6], 720, "720), 0, (2, 3, 4, 5, 6), (360, 120, 30, 6, 1), False"),
        (&[0, 3], 0, "0), 0, (0, 3), (3, 1), False"),
    ] {
        value("the call", pickled(&TensorRecord { shape, storage_len, ..MATRIX }))
            .input("shape", shape)
            .otherwise("the shape and the row-major strides are tuples, whatever their length")
            .expect_that(&format!("… 'cpu', {ending} …"), |call| {
                call.contains(&format!("'cpu', {ending}"))
            });
    }
    let untyped = TensorRecord {
        rebuild: "torch._utils._rebuild_tensor_v3",
        storage_class: "torch.storage.UntypedStorage",
        key: "12",
        storage_len: 8,
        shape: &[4],
        dtype: Some("torch.uint16"),
    };
    let actual = pickled(&untyped);
    value("the call", &actual)
        .input("tensor", untyped)
        .mistake_if(!actual.contains("uint16"), "a dtype, if there is one, is the seventh argument")
        .otherwise("take the function, the class, the key and the length from the record")
        .expect(
            "torch._utils._rebuild_tensor_v3(persistent('storage', torch.storage.UntypedStorage, '12', 'cpu', 8), \
             0, (4,), (1,), False, collections.OrderedDict(), torch.uint16)",
        );
}
