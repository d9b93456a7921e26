//! Standard output, as text for people or as JSON.

use std::io::{self, Write};
use std::time::Duration;

use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Output {
    pub is_json: bool,
}

impl Output {
    pub fn print(self, json: impl FnOnce() -> Value, text: impl FnOnce() -> String) -> io::Result<()> {
        let printed = if self.is_json { format!("{:#}", json()) } else { printable_lines(text().trim_end()) };
        writeln!(io::stdout(), "{printed}")
    }
}

/// Names and attributes are other people's text, which must not steer the terminal.
pub fn printable(text: &str) -> String {
    escape(text, &[])
}

pub fn printable_lines(text: &str) -> String {
    escape(text, &['\n', '\t'])
}

fn escape(text: &str, kept: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !kept.contains(&character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Columns whose heading starts with `>` are aligned to the right.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let head = headings.map(|heading| heading.trim_start_matches('>').to_owned());
    let rows: Vec<_> = [head].into_iter().chain(rows.into_iter().map(|row| row.map(|cell| printable(&cell)))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = (0..N).map(|column| {
            let (cell, padding) =
                (&row[column], if column + 1 == N && !headings[column].starts_with('>') { 0 } else { widths[column] });
            let padding = " ".repeat(padding.saturating_sub(cell.chars().count()));
            if headings[column].starts_with('>') { padding + cell } else { format!("{cell}{padding}") }
        });
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// Such as `1 error` and `2 errors`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

pub fn age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..120 => format!("{seconds} sec"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} hours", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// RFC 3339, in UTC.
pub fn time(time_ms: i64) -> String {
    jiff::Timestamp::from_millisecond(time_ms).map(|time| format!("{time:.0}")).unwrap_or_default()
}
