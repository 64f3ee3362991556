//! CSV tables, as people save them.

mod columns;
mod header;
mod number;
mod options;
mod records;

pub use columns::Table;
pub use options::CsvOptions;
