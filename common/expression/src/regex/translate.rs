//! Rewrites a Java pattern in the syntax of the Rust engines.
//!
//! Flags are applied here, so the result has none and means the same to both engines.

use std::fmt::Write;

use super::class::{self, Escape, Flags};
use crate::limits;
use crate::syntax::{Cursor, Parsed};

/// What a translation is for.
#[derive(Clone, Copy, Default)]
pub(super) struct Target {
    /// The match must be the whole text.
    pub whole: bool,
    /// The text is empty or ends with a line break. Only then do Java's `^` and `$` differ from Rust's.
    pub terminated: bool,
}

#[derive(Default)]
pub(super) struct Translation {
    pub pattern: String,
    pub backtracks: bool,
    /// Whether a terminated text needs a translation of its own.
    pub minds_last_line: bool,
    /// Whether a match at the very end must be dropped, because no line starts there.
    pub skips_end: bool,
    /// The engine's number for each of Java's groups.
    pub groups: Vec<usize>,
    pub names: Vec<(String, usize)>,
    /// The engine's groups that hold the line break after a final `$`.
    pub line_breaks: Vec<usize>,
    pub engine_groups: usize,
    /// The least depth of any `|`.
    shallowest_bar: Option<usize>,
}

pub(super) fn translate(pattern: &str, flags: &str, target: Target) -> Parsed<Translation> {
    let pattern = class::without_quoting(pattern);
    let pass = |earlier: &Translation| {
        let mut translator = Translator {
            cursor: Cursor::new(&pattern, 0),
            flags: Flags::default(),
            target,
            earlier,
            out: Translation {
                groups: vec![0],
                engine_groups: 1,
                backtracks: earlier.backtracks,
                ..Default::default()
            },
            is_first: true,
        };
        flags.chars().for_each(|flag| _ = translator.flags.set(flag, true));
        translator.alternatives(0)?;
        if !translator.cursor.rest.is_empty() {
            return Err(translator.cursor.error("this `)` closes nothing"));
        }
        Ok(translator.out)
    };
    // How an anchor is written depends on the engine and on what follows, which only a pass can tell.
    let mut translation = pass(&pass(&Translation::default())?)?;
    if translation.backtracks {
        translation = pass(&translation)?;
    }
    if target.whole {
        translation.pattern = format!(r"\A(?:{})\z", translation.pattern);
    }
    Ok(translation)
}

const WORD: &str = "[0-9A-Za-z_]";
const NEVER: &str = r"[^\x{0}-\x{10FFFF}]";

struct Translator<'t> {
    cursor: Cursor<'t>,
    flags: Flags,
    target: Target,
    earlier: &'t Translation,
    out: Translation,
    /// Whether nothing but opening brackets has been read.
    is_first: bool,
}

impl Translator<'_> {
    fn push(&mut self, text: &str) {
        self.out.pattern.push_str(text);
    }

    fn push_backtracking(&mut self, text: &str) {
        self.out.backtracks = true;
        self.push(text);
    }

    /// Reads up to a closing bracket or the end.
    fn alternatives(&mut self, depth: usize) -> Parsed<()> {
        loop {
            self.flags.skip_comments(&mut self.cursor);
            let start = self.out.pattern.len();
            match self.cursor.peek() {
                None | Some(')') => return Ok(()),
                Some('|') => {
                    self.cursor.take(1);
                    self.out.shallowest_bar = Some(self.out.shallowest_bar.map_or(depth, |least| least.min(depth)));
                    self.is_first = false;
                    self.push("|");
                }
                Some(_) => {
                    self.atom(depth)?;
                    self.quantifier(start)?;
                }
            }
        }
    }

    fn atom(&mut self, depth: usize) -> Parsed<()> {
        let start = self.cursor;
        match self.cursor.take_char().unwrap_or_default() {
            '(' => return self.group(start, depth),
            '*' | '+' | '?' | '{' => {
                return Err(start.error("there is nothing to repeat; a backslash makes it literal"));
            }
            '[' => {
                let class = class::bracketed(&mut self.cursor, self.flags, depth)?;
                self.push(&self.flags.folded(class));
            }
            '.' if self.flags.dot_all => self.push("(?s:.)"),
            '.' if self.flags.unix_lines => self.push(r"[^\n]"),
            '.' => self.push(r"[^\n\r\x{85}\x{2028}\x{2029}]"),
            '^' if self.flags.multiline => self.line_start(depth),
            '^' => self.push(r"\A"),
            '$' if self.flags.multiline => self.push(if self.flags.unix_lines { "(?m:$)" } else { "(?mR:$)" }),
            '$' => self.last_line_end(depth),
            '\\' => self.escape(start, depth)?,
            literal => self.literal(literal),
        }
        self.is_first = false;
        Ok(())
    }

    fn literal(&mut self, literal: char) {
        self.push(&self.flags.folded(class::single(literal, self.flags)));
    }

    fn line_start(&mut self, depth: usize) {
        self.out.minds_last_line = true;
        self.push(if self.flags.unix_lines { "(?:(?m:^)" } else { "(?:(?mR:^)" });
        let is_optional = self.cursor.rest.starts_with(['?', '*'])
            || depth > 0 && [")?", ")*"].iter().any(|end| self.cursor.rest.contains(end));
        let leads = self.is_first && !is_optional && self.earlier.shallowest_bar.is_none_or(|bar| bar > depth);
        match self.target.terminated {
            true if leads && !self.target.whole && !self.earlier.backtracks => self.out.skips_end = true,
            true => self.push_backtracking(r"(?!\z)"),
            false => {}
        }
        self.push(")");
    }

    /// `$` and `\Z`: the end, or just before a line break that ends the text.
    fn last_line_end(&mut self, depth: usize) {
        self.out.minds_last_line = true;
        let rest = self.cursor.rest;
        let is_final = rest.bytes().all(|byte| byte == b')') || depth == 0 && rest.starts_with('|');
        let (anchor, line_break) = if self.flags.unix_lines { ("(?m:$)", r"\n?") } else { ("(?mR:$)", r"\r?\n?") };
        if !self.target.terminated || is_final && self.target.whole && !self.earlier.backtracks {
            self.push(r"\z");
        } else if is_final && !self.earlier.backtracks {
            self.out.line_breaks.push(self.out.engine_groups);
            self.out.engine_groups += 1;
            self.push(&format!(r"{anchor}({line_break})\z"));
        } else {
            self.push_backtracking(&format!(r"(?:{anchor}(?={line_break}\z))"));
        }
    }

    fn group(&mut self, start: Cursor<'_>, depth: usize) -> Parsed<()> {
        if depth == limits::NESTING {
            return Err(start.error(format!("the regex is nested more than {} deep", limits::NESTING)));
        }
        let outer = self.flags;
        if let Some(opening) = ["?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|opening| self.cursor.eat(opening)) {
            self.push_backtracking(&format!("({opening}"));
        } else if !self.cursor.rest.starts_with("?<") && self.cursor.eat("?") {
            let mut is_on = true;
            for flag in self.cursor.take_while(|flag| "idmsuxU-".contains(flag)).chars() {
                is_on &= self.flags.set(flag, is_on);
            }
            if self.cursor.eat(")") {
                return Ok(());
            }
            if !self.cursor.eat(":") {
                return Err(self.cursor.expected("a flag, `:`, `=`, `!`, `<` or `>`"));
            }
            self.push("(?:");
        } else {
            if self.cursor.eat("?<") {
                let name = self.name()?;
                if self.out.names.iter().any(|(known, _)| *known == name) {
                    return Err(start.error(format!("two groups are named `{name}`")));
                }
                self.out.names.push((name, self.out.groups.len()));
            }
            self.out.groups.push(self.out.engine_groups);
            self.out.engine_groups += 1;
            self.push("(");
        }
        self.alternatives(depth + 1)?;
        self.flags = outer;
        self.push(")");
        if self.cursor.eat(")") { Ok(()) } else { Err(start.error("this group is never closed")) }
    }

    /// Reads a group's name and the `>` after it.
    fn name(&mut self) -> Parsed<String> {
        if !self.cursor.rest.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err(self.cursor.expected("a name that starts with a letter"));
        }
        let name = self.cursor.take_while(|character| character.is_ascii_alphanumeric());
        self.cursor.expect(">").map(|()| name.to_owned())
    }

    /// Reads what repeats the atom that was written from `start` on.
    fn quantifier(&mut self, start: usize) -> Parsed<()> {
        self.flags.skip_comments(&mut self.cursor);
        let here = self.cursor;
        let mut quantifier = match self.cursor.peek() {
            Some('*' | '+' | '?') => self.cursor.take(1).to_owned(),
            Some('{') => {
                self.cursor.take(1);
                let bounds = self.cursor.take_while(|character| character.is_ascii_digit() || character == ',');
                let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
                let is_ordered = |least: i32| most.is_empty() || most.parse::<i32>().is_ok_and(|most| least <= most);
                if !(least.parse().is_ok_and(is_ordered) && self.cursor.eat("}")) {
                    return Err(here.error(r"a count is written {2}, {2,} or {2,5}; a literal brace is written \{"));
                }
                format!("{{{bounds}}}")
            }
            _ => return Ok(()),
        };
        if start == self.out.pattern.len() {
            return Err(here.error("there is nothing to repeat"));
        }
        self.flags.skip_comments(&mut self.cursor);
        if self.cursor.eat("?") {
            quantifier.push('?');
        } else if self.cursor.eat("+") {
            self.out.pattern.insert_str(start, "(?>");
            quantifier.push(')');
            self.out.backtracks = true;
        }
        self.push(&quantifier);
        Ok(())
    }

    fn escape(&mut self, start: Cursor<'_>, depth: usize) -> Parsed<()> {
        let mut ahead = self.cursor;
        let Some(letter) = ahead.take_char().filter(|letter| "AzZGbBRXk123456789".contains(*letter)) else {
            match class::escape(&mut self.cursor, self.flags)? {
                Escape::Character(literal) => self.literal(literal),
                Escape::Class(class) => self.push(&class),
            }
            return Ok(());
        };
        self.cursor = ahead;
        match letter {
            'A' => self.push(r"\A"),
            'z' => self.push(r"\z"),
            'Z' => self.last_line_end(depth),
            'G' => self.push_backtracking(r"\G"),
            'R' => self.push(r"(?:\r\n|[\n\x{B}\x{C}\r\x{85}\x{2028}\x{2029}])"),
            'X' => self.push(r"(?:\r\n|\P{M}\p{M}*|\p{M}+)"),
            'b' | 'B' if self.flags.unicode_classes => self.push(&format!(r"\{letter}")),
            'b' | 'B' if !self.earlier.backtracks => self.push(&format!(r"(?-u:\{letter})")),
            'b' => self.push(&format!("(?:(?<={WORD})(?!{WORD})|(?<!{WORD})(?={WORD}))")),
            'B' => self.push(&format!("(?:(?<={WORD})(?={WORD})|(?<!{WORD})(?!{WORD}))")),
            'k' => {
                self.cursor.expect("<")?;
                let name = self.name()?;
                let group = self.out.names.iter().find(|(known, _)| *known == name).map(|(_, group)| *group);
                self.back_reference(group.ok_or_else(|| start.error(format!("there is no group named `{name}`")))?);
            }
            first => {
                let mut group = first as usize - '0' as usize;
                while let Some(digit) = self.cursor.peek().and_then(|next| next.to_digit(10))
                    && group * 10 + (digit as usize) < self.out.groups.len()
                {
                    group = group * 10 + digit as usize;
                    self.cursor.take(1);
                }
                self.back_reference(group);
            }
        }
        Ok(())
    }

    fn back_reference(&mut self, group: usize) {
        if group >= self.out.groups.len() {
            return self.push(NEVER);
        }
        self.out.backtracks = true;
        let flag = if self.flags.ignore_case { "i" } else { "" };
        let _ = write!(self.out.pattern, r"(?{flag}:\{group})");
    }
}
