//! The keys of a specification, which match keys of the input, and references to what they matched.

use std::cmp::Reverse;

use crate::value::Text;

/// A key of the input, with what each `*` stood for.
#[derive(Clone)]
pub struct Match<'a> {
    pub key: Text<'a>,
    pub stars: Vec<String>,
}

impl<'a> Match<'a> {
    pub fn plain(key: impl Into<Text<'a>>) -> Self {
        Self { key: key.into(), stars: Vec::new() }
    }
}

/// Splits at each `separator` that is neither escaped nor within parentheses.
pub fn split(text: &str, separator: char) -> Vec<&str> {
    let (mut depth, mut is_escaped) = (0usize, false);
    let is_separator = |c: char| {
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' => is_escaped = true,
            '(' if text.contains(')') => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => return c == separator && depth == 0,
        }
        false
    };
    text.split(is_separator).collect()
}

pub fn unescape(text: &str) -> String {
    let mut chars = text.chars();
    std::iter::from_fn(|| chars.next().and_then(|c| if c == '\\' { chars.next() } else { Some(c) })).collect()
}

/// `depth` is the number of levels that are open where the reference is used, the document's own among them.
pub fn check_level(up: usize, depth: usize) -> Result<usize, String> {
    if up < depth { Ok(up) } else { Err(format!("it looks {up} levels up, which is above the document")) }
}

pub fn leading_number(text: &str) -> (Option<usize>, &str) {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    (digits.parse().ok(), rest)
}

/// The key that matched `up` levels above or, unless `star` is 0, what one of its stars stood for.
pub struct Reference {
    up: usize,
    star: usize,
}

impl Reference {
    /// Reads what follows `&` or `$`, and gives the text after it too.
    pub fn parse(text: &str, depth: usize) -> Result<(Self, &str), String> {
        let Some(inside) = text.strip_prefix('(') else {
            let (up, rest) = leading_number(text);
            return Ok((Self { up: check_level(up.unwrap_or(0), depth)?, star: 0 }, rest));
        };
        let (inside, rest) = inside.split_once(')').ok_or("a `(` is not closed")?;
        let (up, star) = inside.split_once(',').unwrap_or((inside, "0"));
        let number = |text: &str| text.trim().parse().map_err(|_| format!("`{text}` is not a number"));
        Ok((Self { up: check_level(number(up)?, depth)?, star: number(star)? }, rest))
    }

    pub fn text<'a>(&self, matches: &[Match<'a>]) -> Result<Text<'a>, String> {
        let Match { key, stars } = &matches[matches.len() - 1 - self.up];
        match self.star.checked_sub(1).map(|star| stars.get(star)) {
            None => Ok(key.clone()),
            Some(Some(text)) => Ok(text.clone().into()),
            // A lone `*` stands for the whole key.
            Some(None) if self.star == 1 => Ok(key.clone()),
            Some(None) => Err(format!("the specification asks for star {} of `{key}`, which has fewer", self.star)),
        }
    }
}

/// Text with `&` references in it.
pub struct Name {
    start: String,
    rest: Vec<(Reference, String)>,
}

impl Name {
    pub fn parse(text: &str, depth: usize) -> Result<Self, String> {
        let parts = split(text, '&');
        let part = |part: &&str| Reference::parse(part, depth).map(|(reference, text)| (reference, unescape(text)));
        Ok(Self { start: unescape(parts[0]), rest: parts[1..].iter().map(part).collect::<Result<_, _>>()? })
    }

    pub fn text<'a>(&'a self, matches: &[Match<'a>]) -> Result<Text<'a>, String> {
        let mut text = Text::from(&self.start);
        for (reference, after) in &self.rest {
            text += reference.text(matches)?;
            text += after.as_str();
        }
        Ok(text)
    }
}

pub enum Key {
    Literal(String),
    Computed(Name),
    /// The texts around the stars.
    Stars(Vec<String>),
}

impl Key {
    /// A key in which `&` means nothing.
    pub fn plain(text: &str) -> Self {
        match &split(text, '*')[..] {
            [_] => Self::Literal(unescape(text)),
            parts => Self::Stars(parts.iter().map(|part| unescape(part)).collect()),
        }
    }

    pub fn parse(text: &str, depth: usize) -> Result<Self, String> {
        match (Self::plain(text), split(text, '&').len()) {
            (key, 1) => Ok(key),
            (Self::Stars(_), _) => Err("a key cannot hold both `*` and `&`".to_owned()),
            _ => Name::parse(text, depth).map(Self::Computed),
        }
    }

    pub fn literal(&self) -> Option<&str> {
        if let Self::Literal(text) = self { Some(text) } else { None }
    }

    /// Sorts the most particular keys first.
    pub fn rank(&self) -> impl Ord + use<> {
        let (kind, text) = match self {
            Self::Literal(_) => (0, String::new()),
            Self::Computed(name) => {
                (1, name.rest.iter().fold(name.start.clone(), |text, part| text + "&(0,0)" + &part.1))
            }
            Self::Stars(parts) => (2, parts.join("*")),
        };
        (kind, Reverse(text.len()), text)
    }

    /// Whether a [plain](Self::plain) key matches.
    pub fn accepts(&self, key: &str) -> bool {
        matches!(self.capture(key, &[]), Ok(Some(_)))
    }

    /// What the stars stand for, if `key` matches.
    pub fn capture(&self, key: &str, matches: &[Match<'_>]) -> Result<Option<Vec<String>>, String> {
        Ok(match self {
            Self::Literal(text) => (text == key).then(Vec::new),
            Self::Computed(name) => (name.text(matches)? == key).then(Vec::new),
            Self::Stars(parts) if parts.len() == 2 && parts.iter().all(String::is_empty) => Some(Vec::new()),
            Self::Stars(parts) => capture_stars(parts, key),
        })
    }
}

/// Each star takes as little as it can, but at least one character.
fn capture_stars(parts: &[String], key: &str) -> Option<Vec<String>> {
    let [first, between @ .., last] = parts else { return None };
    let mut rest = key.strip_prefix(first)?.strip_suffix(last)?;
    let mut stars = Vec::new();
    for part in between {
        let least = rest.chars().next()?.len_utf8();
        let end = least + rest[least..].find(part)?;
        stars.push(rest[..end].to_owned());
        rest = &rest[end + part.len()..];
    }
    stars.push(rest.to_owned());
    (!rest.is_empty()).then_some(stars)
}

/// Puts the key of the specification before a fault that was found in or below it.
pub fn within(key: &str) -> impl Fn(String) -> String {
    move |fault| format!("in `{key}`: {fault}")
}
