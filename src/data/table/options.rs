//! Reading a CSV file into a table.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::columns::Table;
use super::header;
use super::number::DecimalMark;
use super::records::{self, Row};
use crate::data::Error;

const MAX_FILE_LEN: u64 = 1 << 30;

impl Table {
    /// Reads a CSV file, and works out its delimiter, its header and its decimal mark. Where the
    /// file leaves them in doubt, the error asks for [`CsvOptions`].
    pub fn open(path: impl AsRef<Path>) -> Result<Table, Error> {
        CsvOptions::new().open(path)
    }
}

/// What to take as given about a CSV file. Needs the feature `csv`.
///
/// ```
/// let options = forge::data::CsvOptions::new().names(&["mass", "kind"]).decimal_comma(true);
/// let table = options.parse(b"1,250;cat\n")?;
/// assert_eq!(table.numbers(&["mass"])?.item::<f32>(), 1.25);
/// # Ok::<(), forge::data::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CsvOptions {
    delimiter: Option<u8>,
    mark: Option<DecimalMark>,
    header: Header,
}

#[derive(Clone, Debug, Default)]
enum Header {
    #[default]
    Detect,
    Line(usize),
    Absent {
        names: Vec<String>,
    },
}

impl CsvOptions {
    /// Nothing is given yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// What stands between cells, such as `b';'`.
    pub fn delimiter(self, delimiter: u8) -> Self {
        Self { delimiter: Some(delimiter), ..self }
    }

    /// Whether one and a half is written `1,5` rather than `1.5`.
    pub fn decimal_comma(self, comma: bool) -> Self {
        Self { mark: Some(if comma { DecimalMark::Comma } else { DecimalMark::Point }), ..self }
    }

    /// The line that names the columns, counted from 1. Those above it are left out.
    pub fn header_line(self, line: usize) -> Self {
        Self { header: Header::Line(line), ..self }
    }

    /// The columns' names, for a file that has no header.
    pub fn names(self, names: &[impl AsRef<str>]) -> Self {
        let names = names.iter().map(|name| name.as_ref().into()).collect();
        Self { header: Header::Absent { names }, ..self }
    }

    /// Reads a file of up to 1 GiB.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Table, Error> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_LEN + 1).read_to_end(&mut bytes))
            .map_err(|cause| Error::Io { path: path.into(), cause })?;
        self.read(path, &bytes).map_err(|cause| Error::Invalid { path: path.into(), cause })
    }

    /// [`open`](Self::open) for a file that is in memory already.
    pub fn parse(&self, bytes: &[u8]) -> Result<Table, Error> {
        let path = Path::new("the table");
        self.read(path, bytes).map_err(|cause| Error::Invalid { path: path.into(), cause })
    }

    fn read(&self, path: &Path, bytes: &[u8]) -> Result<Table, String> {
        let text = decode(bytes)?;
        let delimiter = self.delimiter.unwrap_or_else(|| records::detect_delimiter(&text));
        let mut rows = records::rows(&text, delimiter).collect::<Result<Vec<_>, _>>()?;
        // Excel's own note of the delimiter.
        rows.retain(|row| row.line > 1 || !row.cell(0).starts_with("sep="));
        let names = self.take_header(&mut rows)?;
        if rows.is_empty() {
            return Err("it has no rows of data".into());
        }
        let misfit = |row: &&Row| row.len() < names.len() || row.filled_len() > names.len();
        if let Some(row) = rows.iter().find(misfit) {
            return Err(format!(
                "line {} has {} cells, but there are {} columns: mend or remove the line (a cell \
                 that holds {:?} must be in quotes)",
                row.line,
                row.len(),
                names.len(),
                char::from(delimiter),
            ));
        }
        Ok(Table::new(path, names, rows, delimiter, self.mark))
    }

    /// Leaves only data in `rows`, and returns the columns' names.
    fn take_header(&self, rows: &mut Vec<Row>) -> Result<Vec<String>, String> {
        let index = match &self.header {
            Header::Absent { names } => return Ok(names.clone()),
            Header::Detect => header::find(rows)?,
            Header::Line(line) => (rows.iter().position(|row| row.line == *line))
                .ok_or(format!("no row starts on line {line}, where the header should be"))?,
        };
        let header = rows[index].clone();
        rows.drain(..=index);
        // Files that were joined end to end repeat their header.
        rows.retain(|row| !row.cells().eq(header.cells()));
        Ok(header::names(&header, rows))
    }
}

/// The file's text, with lines that end in `\n`.
fn decode(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() as u64 > MAX_FILE_LEN {
        return Err(format!("it is past the limit of {MAX_FILE_LEN} bytes"));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER) {
        Some(at) => Err(format!(
            "line {} is not UTF-8 text: save the table as \"CSV UTF-8\"",
            1 + text[..at].matches('\n').count()
        )),
        None => Ok(text),
    }
}
