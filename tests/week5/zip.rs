//! The container. Records are compared, field by field, with recorded ones.

use forge::checkpoint::exercises::{
    ZipEntry, ZipWriter, alignment_field, central_record, end_record,
};
use forge_harness::{suspect, value};

/// The version needed, the flags, the method, the time and the date.
const FIXED: &[u8] = b"\x2d\0\0\x08\0\0\0\0\x21\0";
const BYTE_ORDER: &str = "the bytes are reversed: zip is little-endian, so use `to_le_bytes`";
const TOO_WIDE: &str = "these zeros may be the end of an earlier field that is too wide: \
                        a length is a usize of 8 bytes until you cast it to u16";
const NAME_LENGTH: &str = "a name's length is in bytes, not characters";

/// A field's name, its bytes, and advice for when they are wrong.
type Field<'a> = (&'a str, &'a [u8], &'a str);

/// Requires `record` to be `fields` and nothing more. `input` is what it was made from.
#[track_caller]
fn expect_fields(record: &[u8], input: impl std::fmt::Debug, fields: &[Field]) {
    let hex = |bytes: &[u8]| format!("{bytes:02x?}");
    let mut at = 0;
    for &(name, expected, advice) in fields {
        let actual = &record[at.min(record.len())..(at + expected.len()).min(record.len())];
        value(format!("{name}, at byte {at},"), hex(actual))
            .input("record for", &input)
            .mistake_if(actual.iter().rev().eq(expected), BYTE_ORDER)
            .mistake_if(actual.len() < expected.len(), "the record ends too early")
            .mistake_if(name != "the CRC" && actual.iter().all(|&byte| byte == 0), TOO_WIDE)
            .otherwise(format!("{advice} (or an earlier field has the wrong width)"))
            .expect(hex(expected));
        at += expected.len();
    }
    value("the length of the record", record.len()).input("record for", &input).expect(at);
}

pub fn padding_has_an_id_a_length_and_zeros() {
    expect_fields(
        &alignment_field(50),
        "position 50",
        &[
            ("the id", b"FB", "the field starts with PADDING_FIELD"),
            (
                "the length",
                &[10, 0],
                "it counts the zeros alone, which follow the field's own four bytes",
            ),
            ("the padding", &[0; 10], "the padding is zeros"),
        ],
    );
}

pub fn padding_ends_at_the_next_boundary() {
    let far = 5 << 32;
    for (position, end) in [
        (0, 64),
        (1, 64),
        (59, 64),
        (60, 64),
        (61, 128),
        (64, 128),
        (127, 192),
        (far + 7, far + 64),
    ] {
        let field = alignment_field(position);
        value("where the field ends", position + field.len() as u64)
            .input("position", position)
            .mistake(end + 4, "the field's own four bytes count toward the boundary")
            .mistake(end + 64, "this boundary needs no zeros: you padded by a whole block too many")
            .mistake_if(
                field.len() < 4,
                "the field is never under 4 bytes: go on to the next boundary",
            )
            .expect(end);
        let zeros = [(end - position - 4) as u8, 0];
        value("the length in the field", &field[2..4]).input("position", position).expect(zeros);
    }
}

/// What is written for `entries`, and what is said of each.
fn write(entries: &[(&str, &[u8])]) -> (Vec<u8>, Vec<ZipEntry>) {
    let mut bytes = Vec::new();
    let mut zip = ZipWriter::new(&mut bytes);
    let entries = entries.iter().map(|(name, data)| zip.write_entry(name, data).unwrap()).collect();
    (bytes, entries)
}

pub fn an_entry_is_a_header_and_its_data() {
    let (bytes, entries) = write(&[("a/größe", b"123456789")]);
    expect_fields(
        &bytes,
        ("a/größe", "123456789"),
        &[
            ("the signature", b"PK\x03\x04", "a local header starts with LOCAL_HEADER"),
            ("the fixed fields", FIXED, "these come from `fixed_fields`"),
            ("the CRC", &[0x26, 0x39, 0xf4, 0xcb], "the CRC is of the data alone"),
            ("the packed size", &[9, 0, 0, 0], "it is the length of the data"),
            ("the unpacked size", &[9, 0, 0, 0], "the size is written twice"),
            ("the name's length", &[9, 0], NAME_LENGTH),
            (
                "the extra fields' length",
                &[25, 0],
                "the padding starts after the header's 30 bytes and the name",
            ),
            ("the name", "a/größe".as_bytes(), "the name follows the two lengths"),
            (
                "the padding",
                &[&b"FB\x15"[..], &[0; 22]].concat(),
                "it comes from `alignment_field`",
            ),
            ("the data", b"123456789", "the data follows the padding"),
        ],
    );
    value("the entry", &entries[0])
        .mistake_if(
            entries[0].offset != 0,
            "the offset is where the header starts, before anything is written",
        )
        .mistake_if(entries[0].crc != 0xcbf4_3926, "the entry has the same CRC as the header")
        .expect(&ZipEntry { name: "a/größe".into(), size: 9, crc: 0xcbf4_3926, offset: 0 });
}

pub fn later_entries_know_their_offsets() {
    let (long_name, long_data) = ("n".repeat(300), vec![0xa5; 70_000]);
    let given: [(&str, &[u8]); 4] =
        [("first", b"abc"), ("empty", b""), (&long_name, &long_data), ("z", b"tail")];
    let (bytes, entries) = write(&given);
    let described =
        given.map(|(name, data)| format!("a name of {} bytes, data of {}", name.len(), data.len()));
    value("the length of the archive", bytes.len())
        .input("entries", &described)
        .otherwise("the padding depends on the position in the whole archive, so start from `self.position`, and write only with `self.put`")
        .expect(70_596);
    value("the offsets", entries.iter().map(|entry| entry.offset).collect::<Vec<_>>())
        .input("entries", &described)
        .otherwise("the offset is where the header starts, before anything is written")
        .expect([0, 67, 128, 70_512]);
    value("the sizes", entries.iter().map(|entry| entry.size).collect::<Vec<_>>())
        .expect([3, 0, 70_000, 4]);
    expect_fields(
        &bytes[128 + 18..128 + 30],
        &described[2],
        &[
            ("the two sizes", &[0x70, 0x11, 1, 0, 0x70, 0x11, 1, 0], "a size has four bytes"),
            ("the name's length", &[0x2c, 1], "a length has two bytes"),
            (
                "the extra fields' length",
                &[54, 0],
                "the padding depends on the position in the whole archive",
            ),
        ],
    );
}

pub fn a_failed_write_is_reported() {
    suspect("a full disk is an error to return with `?`, not a reason to panic");
    for room in 0..68 {
        let mut disk = &mut [0; 68][..room];
        value(
            "whether writing fails",
            ZipWriter::new(&mut disk).write_entry("name", b"data").is_err(),
        )
        .input("bytes of room", room)
        .otherwise("an error from `self.put` was dropped: pass it on with `?`")
        .expect(true);
    }
}

fn expect_central(entry: &ZipEntry, size: [u8; 4], offset: [u8; 4], extra: &[u8]) {
    let too_wide = "a number that does not fit must go through `narrow`";
    expect_fields(
        &central_record(entry),
        entry,
        &[
            ("the signature", b"PK\x01\x02", "a central record starts with CENTRAL_RECORD"),
            ("the version that made it", &[45, 0], "VERSION comes before the fixed fields here"),
            ("the fixed fields", FIXED, "these come from `fixed_fields`"),
            ("the CRC", &[0xef, 0xbe, 0xad, 0xde], "the CRC is the entry's"),
            ("the packed size", &size, too_wide),
            ("the unpacked size", &size, too_wide),
            ("the name's length", &[4, 0], NAME_LENGTH),
            (
                "the extra field's length",
                &[extra.len() as u8, 0],
                "the only extra field is the zip64 one",
            ),
            ("the unused fields", &[0; 10], "ten zeros stand here"),
            ("the offset", &offset, "it is the offset of the local header, through `narrow`"),
            ("the name", "é/0".as_bytes(), "the name follows the offset"),
            ("the zip64 field", extra, "it is for the size, the size again, and the offset"),
        ],
    );
}

fn entry(size: u64, offset: u64) -> ZipEntry {
    ZipEntry { name: "é/0".into(), size, crc: 0xdead_beef, offset }
}

pub fn a_central_record_points_at_its_entry() {
    expect_central(&entry(0x01_0203, 0x0a0b_0c0d), [3, 2, 1, 0], [0x0d, 0x0c, 0x0b, 0x0a], &[]);
}

pub fn a_central_record_goes_past_4_gib() {
    let (size, offset) = ([7, 0, 0, 0, 1, 0, 0, 0], [9, 0, 0, 0, 2, 0, 0, 0]);
    expect_central(
        &entry(5, 2 << 32 | 9),
        [5, 0, 0, 0],
        [0xff; 4],
        &[&[1, 0, 8, 0], &offset[..]].concat(),
    );
    let both = [&[1, 0, 24, 0], &size[..], &size, &offset].concat();
    expect_central(&entry(1 << 32 | 7, 2 << 32 | 9), [0xff; 4], [0xff; 4], &both);
}

pub fn the_end_record_points_at_the_directory() {
    let order = "the directory's size comes before its offset";
    expect_fields(
        &end_record(0x0102, 0x03_0405, 0x0607_0809),
        "count 0x102, size 0x30405, offset 0x6070809",
        &[
            ("the signature", b"PK\x05\x06", "the record starts with END_RECORD"),
            ("the disks", &[0; 4], "four zeros stand here"),
            ("the count on this disk", &[2, 1], "it is the number of records"),
            ("the count in all", &[2, 1], "the count is written twice"),
            ("the size", &[5, 4, 3, 0], order),
            ("the offset", &[9, 8, 7, 6], order),
            ("the comment's length", &[0, 0], "there is no comment"),
        ],
    );
}
