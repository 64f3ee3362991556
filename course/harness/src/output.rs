//! Standard output whose reader may have gone, as after `| head`.

use std::fmt;
use std::io::{self, Write};

/// Writes to standard output. A closed pipe is no error, so the verdict stands.
pub fn write_out(text: fmt::Arguments) -> io::Result<()> {
    match io::stdout().write_fmt(text) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// `println!` through `write_out`.
#[doc(hidden)]
#[macro_export]
macro_rules! say {
    ($($arguments:tt)*) => {
        $crate::write_out(format_args!("{}\n", format_args!($($arguments)*)))
            .expect("failed printing to stdout")
    };
}
