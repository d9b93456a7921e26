//! The parts of a Java pattern that stand for one character: literals, escapes and classes.

use std::borrow::Cow;
use std::fmt::Write;

use crate::error::excerpt;
use crate::limits;
use crate::syntax::{Cursor, Parsed};

#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    pub ignore_case: bool,
    pub unicode_case: bool,
    pub unicode_classes: bool,
    pub multiline: bool,
    pub dot_all: bool,
    pub unix_lines: bool,
    pub comments: bool,
}

impl Flags {
    /// Says whether `flag` is one.
    pub fn set(&mut self, flag: char, is_on: bool) -> bool {
        match flag {
            'i' => self.ignore_case = is_on,
            'u' => self.unicode_case = is_on,
            'U' => (self.unicode_classes, self.unicode_case) = (is_on, is_on),
            'm' => self.multiline = is_on,
            's' => self.dot_all = is_on,
            'd' => self.unix_lines = is_on,
            'x' => self.comments = is_on,
            _ => return false,
        }
        true
    }

    pub fn skip_comments(self, cursor: &mut Cursor<'_>) {
        while self.comments && cursor.skip_space().eat("#") {
            cursor.take_while(|character| character != '\n');
        }
    }

    /// Leaves case to the engine where all of Unicode is meant. [`range`] sees to ASCII.
    pub fn folded(self, class: String) -> String {
        if self.ignore_case && self.unicode_case { format!("(?i:{class})") } else { class }
    }
}

/// Turns `\Q…\E` into escapes.
pub(super) fn without_quoting(pattern: &str) -> Cow<'_, str> {
    if !pattern.contains(r"\Q") {
        return pattern.into();
    }
    let mut cursor = Cursor::new(pattern, 0);
    let mut plain = String::new();
    while !cursor.rest.is_empty() {
        if cursor.eat(r"\Q") {
            let quoted = cursor.take(cursor.rest.find(r"\E").unwrap_or(cursor.rest.len()));
            quoted.chars().for_each(|literal| _ = write!(plain, r"\x{{{:X}}}", literal as u32));
            cursor.eat(r"\E");
        } else {
            plain.push_str(if cursor.eat(r"\") { r"\" } else { "" });
            plain.extend(cursor.take_char());
        }
    }
    plain.into()
}

pub(super) fn single(literal: char, flags: Flags) -> String {
    match literal {
        'a'..='z' | 'A'..='Z' if flags.ignore_case => format!("[{}]", range(literal, literal, flags)),
        'a'..='z' | 'A'..='Z' | '0'..='9' => literal.into(),
        _ => format!(r"\x{{{:X}}}", literal as u32),
    }
}

/// The inside of a class for these characters. Without the `u` flag, Java ignores the case of ASCII letters only.
fn range(first: char, last: char, flags: Flags) -> String {
    let (first, last) = (first as u32, last as u32);
    let other_case = |(from, to): (u8, u8)| (first.max(from.into()) ^ 0x20, last.min(to.into()) ^ 0x20);
    let overlaps = |(from, to): &(u8, u8)| flags.ignore_case && first <= u32::from(*to) && last >= u32::from(*from);
    let ranges = [(b'a', b'z'), (b'A', b'Z')].into_iter().filter(overlaps).map(other_case).chain([(first, last)]);
    ranges.map(|(first, last)| format!(r"\x{{{first:X}}}-\x{{{last:X}}}")).collect()
}

/// Reads a class whose `[` has been read.
pub(super) fn bracketed(cursor: &mut Cursor<'_>, flags: Flags, depth: usize) -> Parsed<String> {
    if depth >= limits::NESTING {
        return Err(cursor.error(format!("the regex is nested more than {} deep", limits::NESTING)));
    }
    let start = *cursor;
    let mut class = String::from(if cursor.eat("^") { "[^" } else { "[" });
    let mut is_empty = true;
    loop {
        flags.skip_comments(cursor);
        let here = *cursor;
        match cursor.take_char() {
            None => return Err(start.error("this class is never closed")),
            Some(']') if !is_empty => return Ok(class + "]"),
            Some('[') => class += &bracketed(cursor, flags, depth + 1)?,
            Some('&') if cursor.eat("&") => class += if is_empty || cursor.rest.starts_with(']') { "" } else { "&&" },
            Some(first) => match member(first, cursor, flags)? {
                Escape::Class(inner) => class += &inner,
                Escape::Character(first) => {
                    let (mut ahead, mut last) = (*cursor, first);
                    if ahead.eat("-")
                        && let Some(next) = ahead.take_char().filter(|next| !matches!(next, ']' | '['))
                    {
                        last = match member(next, &mut ahead, flags)? {
                            Escape::Character(last) if last >= first => last,
                            _ => return Err(here.error("this range does not run from one character up to another")),
                        };
                        *cursor = ahead;
                    }
                    class += &range(first, last, flags);
                }
            },
        }
        is_empty = false;
    }
}

fn member(first: char, cursor: &mut Cursor<'_>, flags: Flags) -> Parsed<Escape> {
    if first == '\\' { escape(cursor, flags) } else { Ok(Escape::Character(first)) }
}

pub(super) enum Escape {
    Character(char),
    Class(String),
}

/// Reads what follows a backslash.
pub(super) fn escape(cursor: &mut Cursor<'_>, flags: Flags) -> Parsed<Escape> {
    let start = *cursor;
    let letter = cursor.take_char().ok_or_else(|| start.error("the regex ends with a backslash"))?;
    let invalid = || start.error(format!(r"`\{letter}` is not a valid escape here"));
    let mut digits = |radix: u32, most: usize| {
        let mut count = 0..most;
        cursor.take_while(|digit| digit.is_digit(radix) && count.next().is_some())
    };
    let code =
        |digits: &str, radix| u32::from_str_radix(digits, radix).ok().and_then(char::from_u32).ok_or_else(invalid);
    Ok(Escape::Character(match letter {
        't' => '\t',
        'n' => '\n',
        'r' => '\r',
        'f' => '\x0c',
        'a' => '\x07',
        'e' => '\x1b',
        '0' => code(digits(8, if start.rest[1..].starts_with(['0', '1', '2', '3']) { 3 } else { 2 }), 8)?,
        'x' if !start.rest.starts_with("x{") => {
            code(Some(digits(16, 2)).filter(|hex| hex.len() == 2).unwrap_or(""), 16)?
        }
        'x' => code(braced(cursor)?, 16)?,
        'u' => {
            let (character, length) = crate::json::unicode_escape(cursor.rest).ok_or_else(invalid)?;
            cursor.take(length);
            character
        }
        'c' => cursor.take_char().and_then(|control| char::from_u32(control as u32 ^ 64)).ok_or_else(invalid)?,
        _ if !letter.is_ascii_alphanumeric() => letter,
        _ => {
            let inside = class_escape(letter.to_ascii_lowercase(), cursor, flags)?.ok_or_else(invalid)?;
            return Ok(Escape::Class(format!("[{}{inside}]", if letter.is_ascii_uppercase() { "^" } else { "" })));
        }
    }))
}

fn class_escape(letter: char, cursor: &mut Cursor<'_>, flags: Flags) -> Parsed<Option<Cow<'static, str>>> {
    Ok(match letter {
        'd' => property("Digit", flags),
        's' => property("Space", flags),
        'w' if flags.unicode_classes => Some(r"\w".into()),
        'w' => Some("0-9A-Za-z_".into()),
        'h' => Some(r"\x20\t\xA0\x{1680}\x{180E}\x{2000}-\x{200A}\x{202F}\x{205F}\x{3000}".into()),
        'v' => Some(r"\n\x0B\x0C\r\x85\x{2028}\x{2029}".into()),
        'p' => {
            let start = *cursor;
            let name = if cursor.rest.starts_with('{') {
                braced(cursor)?
            } else {
                cursor.take(cursor.peek().map_or(0, char::len_utf8))
            };
            Some(
                property(name, flags)
                    .ok_or_else(|| start.error(format!("there is no character class `{}`", excerpt(name))))?,
            )
        }
        _ => None,
    })
}

fn braced<'t>(cursor: &mut Cursor<'t>) -> Parsed<&'t str> {
    cursor.expect("{")?;
    let inside = cursor.take_while(|character| character != '}');
    cursor.expect("}").map(|()| inside)
}

/// Each class's name, then its meaning by default and with Unicode classes.
const POSIX: [(&str, &str, &str); 13] = [
    ("Lower", "a-z", r"\p{Lowercase}"),
    ("Upper", "A-Z", r"\p{Uppercase}"),
    ("ASCII", r"\x00-\x7F", r"\x00-\x7F"),
    ("Alpha", "A-Za-z", r"\p{Alphabetic}"),
    ("Digit", "0-9", r"\p{Nd}"),
    ("Alnum", "0-9A-Za-z", r"\p{Alphabetic}\p{Nd}"),
    ("Punct", r"\x21-\x2F\x3A-\x40\x5B-\x60\x7B-\x7E", r"\p{P}"),
    ("Graph", r"\x21-\x7E", r"[^\p{White_Space}\p{Cc}\p{Cn}]"),
    ("Print", r"\x20-\x7E", r"[^\p{Zl}\p{Zp}\p{Cc}\p{Cn}]"),
    ("Blank", r"\x20\t", r"\p{Zs}\t"),
    ("Cntrl", r"\x00-\x1F\x7F", r"\p{Cc}"),
    ("XDigit", "0-9A-Fa-f", r"\p{Nd}\p{Hex_Digit}"),
    ("Space", r"\x20\t-\r", r"\p{White_Space}"),
];

/// The Unicode blocks that can be named. The Rust engines know scripts, and no blocks.
const BLOCKS: [(&str, u32, u32); 14] = [
    ("basiclatin", 0, 0x7F),
    ("latin1supplement", 0x80, 0xFF),
    ("latinextendeda", 0x100, 0x17F),
    ("combiningdiacriticalmarks", 0x300, 0x36F),
    ("greek", 0x370, 0x3FF),
    ("cyrillic", 0x400, 0x4FF),
    ("hebrew", 0x590, 0x5FF),
    ("arabic", 0x600, 0x6FF),
    ("devanagari", 0x900, 0x97F),
    ("thai", 0xE00, 0xE7F),
    ("hiragana", 0x3040, 0x309F),
    ("katakana", 0x30A0, 0x30FF),
    ("cjkunifiedideographs", 0x4E00, 0x9FFF),
    ("hangulsyllables", 0xAC00, 0xD7AF),
];

/// The inside of the class for `\p{name}`.
fn property(name: &str, flags: Flags) -> Option<Cow<'static, str>> {
    let bare = match name.strip_prefix("Is").unwrap_or(name) {
        "Lower" | "Upper" if flags.ignore_case => "Alpha",
        "Lu" | "Ll" | "Lt" if flags.ignore_case => return Some(r"\p{Lu}\p{Ll}\p{Lt}".into()),
        bare => bare,
    };
    if let Some(&(_, ascii, unicode)) = POSIX.iter().find(|(known, ..)| *known == bare) {
        return Some(if flags.unicode_classes || name.starts_with("Is") { unicode } else { ascii }.into());
    }
    if let Some(block) = ["In", "block=", "blk="].iter().find_map(|prefix| name.strip_prefix(prefix)) {
        let block = block.replace([' ', '_', '-'], "").to_ascii_lowercase();
        let (_, first, last) = BLOCKS.iter().find(|(known, ..)| *known == block)?;
        return Some(format!(r"\x{{{first:X}}}-\x{{{last:X}}}").into());
    }
    Some(match name {
        "javaLowerCase" => r"\p{Lowercase}".into(),
        "javaUpperCase" => r"\p{Uppercase}".into(),
        "javaLetter" => r"\p{L}".into(),
        "javaDigit" => r"\p{Nd}".into(),
        "javaLetterOrDigit" | "LD" => r"\p{L}\p{Nd}".into(),
        "javaWhitespace" => r"\t-\r\x1C-\x1F[\p{Z}&&[^\xA0\x{2007}\x{202F}]]".into(),
        _ if !bare.chars().all(|character| character.is_ascii_alphanumeric() || "_= ".contains(character)) => {
            return None;
        }
        // Java takes a script or a binary property only with its prefix.
        _ if name.len() > 2 && !name.starts_with("Is") && !name.contains('=') => return None,
        _ => format!(r"\p{{{bare}}}").into(),
    })
}
