//! ReplaceText's replacement for a regex: written text, groups and expressions.

use flumen_expression::{Bound, JavaRegex, Scope};
use flumen_processor::Error;

use crate::pattern::{Piece, Pieces};

const MOST_BYTES: usize = 256 << 20;

#[inline]
pub fn check_size(edited: &str) -> Result<(), Error> {
    if edited.len() > MOST_BYTES {
        return Err(Error::failed(format!("the text would grow past {} MB", MOST_BYTES >> 20)));
    }
    Ok(())
}

/// Whether the replacement seems to use `$0`.
pub fn mentions_match(replacement: &Pieces) -> bool {
    replacement.0.iter().any(|piece| match piece {
        Piece::Written(text) => text.contains("$0"),
        Piece::Computed(template) => template.source().contains("$0"),
    })
}

enum Part<'a> {
    Text(&'a str),
    /// The digits after a `$`. As many belong to the number as still name a group; with none, it is plain text.
    Group(&'a str),
    Computed(Bound<'a>),
}

pub struct BoundReplacement<'a> {
    parts: Vec<Part<'a>>,
    /// The number of the scope's locals, if an expression may read them.
    locals: usize,
}

impl<'a> BoundReplacement<'a> {
    /// The scope's locals are `$0` to `$groups`.
    pub fn new(replacement: &'a Pieces, groups: usize, scope: &'a Scope<'a>) -> Self {
        let (mut parts, mut locals) = (Vec::new(), 0);
        for piece in &replacement.0 {
            let mut rest = match piece {
                Piece::Written(text) => text.as_str(),
                Piece::Computed(template) => {
                    parts.push(Part::Computed(template.bind(scope)));
                    locals = groups + 1;
                    continue;
                }
            };
            while let Some(at) = rest.find(['\\', '$']) {
                let (sign, after) = rest[at..].split_at(1);
                let used = match sign {
                    "$" => after.bytes().take_while(u8::is_ascii_digit).count(),
                    _ => after.chars().next().map_or(0, char::len_utf8),
                };
                let part = match (sign, &after[..used]) {
                    (_, "") => Part::Text(sign),
                    ("$", digits) => Part::Group(digits),
                    (_, escaped) => Part::Text(escaped),
                };
                parts.extend([Part::Text(&rest[..at]), part]);
                rest = &after[used..];
            }
            parts.push(Part::Text(rest));
        }
        parts.retain(|part| !matches!(part, Part::Text("")));
        Self { parts, locals }
    }

    /// Appends `text` with every match replaced.
    pub fn replace(&mut self, regex: &JavaRegex, text: &str, row: usize, out: &mut String) -> Result<(), Error> {
        let (mut search, mut done, mut locals) = (regex.search(text), 0, Vec::new());
        while let Some(groups) = search.next_match()? {
            out.push_str(&text[done..groups.whole().start]);
            done = groups.whole().end;
            locals.clear();
            locals.extend((0..self.locals).map(|group| groups.get(group)));
            for part in &mut self.parts {
                match part {
                    Part::Text(text) => out.push_str(text),
                    Part::Computed(expression) => out.push_str(expression.text_with(row, &locals)?),
                    Part::Group(digits) => {
                        let numbers = (1..=digits.len()).map_while(|len| Some((digits[..len].parse().ok()?, len)));
                        match numbers.take_while(|(group, _)| *group <= regex.group_count()).last() {
                            Some((group, len)) => out.extend([groups.get(group).unwrap_or_default(), &digits[len..]]),
                            None => out.extend(["$", digits]),
                        }
                    }
                }
                check_size(out)?;
            }
        }
        out.push_str(&text[done..]);
        Ok(())
    }
}
