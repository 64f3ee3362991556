//! Recognises a copy from an earlier release that was handed in without its record.
//!
//! Only the record tells a student's own code from provided code that has since changed. So the
//! tool carries the `src/` of a new copy from each release, in which no exercise is solved.

use std::io::Cursor;
use std::sync::LazyLock;

use crate::tree::Tree;

const ARCHIVES: [&[u8]; 1] = [include_bytes!("../../released/7cdf273.zip")];

/// What `src` was handed out as, if it has more files in common with a release than with `today`.
pub fn handed_out(src: &Tree, today: &Tree) -> Option<&'static Tree> {
    static RELEASES: LazyLock<[Tree; ARCHIVES.len()]> = LazyLock::new(|| {
        ARCHIVES
            .map(|zip| Tree::unzipped(Cursor::new(zip)).expect("the tool's own archives are whole"))
    });
    let in_common =
        |other: &Tree| src.iter().filter(|(path, bytes)| other.get(path) == Some(bytes)).count();
    let nearest = RELEASES.iter().max_by_key(|release| in_common(release))?;
    (in_common(nearest) > in_common(today)).then_some(nearest)
}
