//! Writes to the terminal. Data goes to standard output, and all else to standard error.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};

static IS_UNREAD: AtomicBool = AtomicBool::new(false);

/// Writes a line of data. That its reader has left, as `head` does, changes neither what a command does nor its exit code.
pub(crate) fn print(line: impl Display) {
    match writeln!(std::io::stdout().lock(), "{line}") {
        Ok(()) => {}
        Err(error) if error.kind() == ErrorKind::BrokenPipe => IS_UNREAD.store(true, Ordering::Relaxed),
        Err(error) => {
            say(format!("error: cannot write the output: {error}"));
            std::process::exit(1);
        }
    }
}

/// Whether the reader of the data has left, so that a command which only prints may as well end.
pub(crate) fn is_unread() -> bool {
    IS_UNREAD.load(Ordering::Relaxed)
}

/// Writes a line of progress. That nobody reads it is no reason to stop a deploy.
pub(crate) fn say(line: impl Display) {
    drop(std::io::stderr().lock().write_all(format!("{line}\n").as_bytes()));
}

/// Whether a terminal would act on `c`, and not just show it.
pub(crate) fn is_command(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes text from a file, a container or a target stay text on one line: colours are dropped, and other controls shown.
pub(crate) fn plain(text: &str) -> Cow<'_, str> {
    if !text.contains(is_command) {
        return text.into();
    }
    let shown = |c: char| if is_command(c) { c.escape_default().to_string() } else { c.to_string() };
    console::strip_ansi_codes(text).chars().map(shown).collect()
}

/// Writes rows of data, with their columns aligned.
pub(crate) fn print_table(rows: &[Vec<String>]) {
    table(rows).into_iter().for_each(print);
}

/// Pads each column to its widest cell.
pub(crate) fn table(rows: &[Vec<String>]) -> Vec<String> {
    const WIDEST: usize = 60;
    let width = |column: usize| {
        let cells = rows
            .iter()
            .filter(|row| row.iter().skip(column + 1).any(|cell| !cell.is_empty()))
            .filter_map(|row| row.get(column));
        cells.map(|cell| console::measure_text_width(cell)).filter(|&width| width <= WIDEST).max().unwrap_or_default()
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or_default()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, &width)| console::pad_str(cell, width, console::Alignment::Left, None))
            .collect();
        cells.join("   ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn others_text_cannot_command_the_terminal() {
        let shown = plain("\x1b[31mred\x1b[0m \x1b]0;title\x07 a\rb\nc\u{202e}");
        assert!(
            shown.starts_with("red ") && shown.ends_with(r"a\rb\nc\u{202e}") && !shown.contains(is_command),
            "{shown}"
        );
    }
}
