//! Output for people and for programs. Text from a model must stay text, so all of it passes through here.

use std::fmt::{self, Display, Write as _};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde::Serialize;
use tabwriter::TabWriter;

use crate::source::is_same_file;

/// Standard output. Once its reader has gone it discards what is written, so the exit status stays the command's own.
pub(crate) struct Stdout(BufWriter<Box<dyn Write>>);

impl Stdout {
    pub(crate) fn new() -> Self {
        Self(BufWriter::new(Box::new(io::stdout())))
    }

    /// Prints nothing more if `output` is standard output itself, where a summary would become part of the file.
    pub(crate) fn make_way_for(&mut self, output: &Path) {
        if is_same_file(output, Path::new("/dev/stdout")) {
            self.0 = BufWriter::new(Box::new(io::sink()));
        }
    }

    /// Writes rows in aligned columns. `columns` has a `<` or `>` for each, for the side that it keeps to.
    pub(crate) fn table(&mut self, columns: &str, rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
        let rows: Vec<Vec<String>> = rows.into_iter().collect();
        let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(String::len).max().unwrap_or(0);
        let widths: Vec<_> =
            columns.chars().enumerate().map(|(i, side)| if side == '>' { widest(i) } else { 0 }).collect();
        let mut table = TabWriter::new(self).minwidth(0);
        for row in &rows {
            let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{:>width$}", Safe(cell).to_string()));
            writeln!(table, "  {}", cells.collect::<Vec<_>>().join("\t").trim_end_matches(' '))?;
        }
        table.flush()
    }

    pub(crate) fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        writeln!(self, "{}", safe_json(&serde_json::to_string_pretty(value)?))
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

fn unless_closed<T>(result: io::Result<T>, instead: T) -> io::Result<T> {
    result.or_else(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Ok(instead),
        kind => Err(io::Error::new(kind, format!("standard output cannot be written: {error}"))),
    })
}

/// A row of a [`Stdout::table`].
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

pub(crate) fn report(error: &anyhow::Error) {
    to_stderr("error", &format!("{error:#}"));
}

pub(crate) fn note(text: impl Display) {
    to_stderr("note", &text.to_string());
}

/// Further lines are indented, so that a name with a line break cannot pass for another message.
fn to_stderr(kind: &str, message: &str) {
    let lines: Vec<_> = message.split('\n').map(|line| Safe(line).to_string()).collect();
    // There is nowhere left to report a failure of this.
    let _ = io::stderr().write_all(format!("{kind}: {}\n", lines.join("\n  ")).as_bytes());
}

/// Whether a character steers a terminal, or reorders or breaks the text around it.
fn is_steering(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{061C}' | '\u{200E}' | '\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Displays text with its steering characters escaped.
pub(crate) struct Safe<T>(pub(crate) T);

impl<T: Display> Display for Safe<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|character| match is_steering(character) {
            true => write!(f, "{}", character.escape_default()),
            false => f.write_char(character),
        })
    }
}

/// The same JSON value, in a form that is inert in a terminal and in an HTML `script` element.
pub(crate) fn safe_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\n' => safe.push(character),
            _ if character == '<' || is_steering(character) => safe += &format!("\\u{:04x}", u32::from(character)),
            _ => safe.push(character),
        }
    }
    safe
}
