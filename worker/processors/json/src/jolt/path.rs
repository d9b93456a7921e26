//! Paths such as `a.&1[#2].b`, and look-ups such as `@(1,a.b)`.

use super::key::{Match, Name, check_level, leading_number, split};
use crate::value::{Text, Value};

/// Where a walk through the input stands. Level 0 is the innermost.
pub trait Trail<'a> {
    fn matches(&self) -> &[Match<'a>];
    fn value(&self, up: usize) -> Option<&Value<'a>>;
    /// How many keys have matched at that level so far.
    fn count(&self, up: usize) -> usize;
}

pub enum Step {
    Member(Label),
    Element(Label),
    Append,
}

pub enum Label {
    Name(Name),
    Lookup(Lookup),
    Count(usize),
}

impl Label {
    fn parse(text: &str, depth: usize) -> Result<Self, String> {
        match text.strip_prefix('@') {
            Some(lookup) => Lookup::parse(lookup, depth).map(Self::Lookup),
            None if split(text, '*').len() > 1 => Err("a path cannot hold `*`; use `&` for a matched key".to_owned()),
            None => Name::parse(text, depth).map(Self::Name),
        }
    }

    pub fn text<'a>(&'a self, trail: &impl Trail<'a>) -> Result<Option<Text<'a>>, String> {
        Ok(match self {
            Self::Name(name) => Some(name.text(trail.matches())?),
            Self::Lookup(lookup) => lookup.find(trail)?.and_then(Value::scalar),
            Self::Count(up) => Some(trail.count(*up).to_string().into()),
        })
    }
}

pub fn parse_path(text: &str, depth: usize) -> Result<Vec<Step>, String> {
    const MOST_STEPS: usize = 100;
    if text.len() > 100 * MOST_STEPS || text.matches(['.', '[', '@']).count() > MOST_STEPS {
        return Err(format!("a path may have at most {MOST_STEPS} steps"));
    }
    let mut steps = Vec::new();
    for part in split(text, '.') {
        let pieces = split(part, '[');
        if !pieces[0].is_empty() {
            steps.push(Step::Member(Label::parse(pieces[0], depth)?));
        }
        for piece in &pieces[1..] {
            let index = piece.strip_suffix(']').ok_or_else(|| format!("`[{piece}` must end with `]`"))?;
            steps.push(match index.strip_prefix('#').map(str::parse) {
                _ if index.is_empty() => Step::Append,
                Some(Ok(up)) => Step::Element(Label::Count(check_level(up, depth)?)),
                _ if index.starts_with(['&', '@']) || index.parse::<usize>().is_ok() => {
                    Step::Element(Label::parse(index, depth)?)
                }
                _ => return Err(format!("`[{index}]` is not an index")),
            });
        }
    }
    Ok(steps)
}

/// A value of the input: `up` levels above, and from there down a path.
pub struct Lookup {
    up: usize,
    path: Vec<Step>,
}

impl Lookup {
    /// Reads what follows `@`.
    pub fn parse(text: &str, depth: usize) -> Result<Self, String> {
        let inside = match text.strip_prefix('(') {
            Some(rest) => rest.strip_suffix(')').ok_or_else(|| format!("`@{text}` must end with `)`"))?,
            None => text,
        };
        let (up, path) = match leading_number(inside) {
            (Some(up), rest) if rest.is_empty() || rest.starts_with(',') => (up, rest.trim_start_matches([',', ' '])),
            _ => (0, inside),
        };
        Ok(Self { up, path: parse_path(path, depth)? })
    }

    pub fn find<'t, 'a>(&'a self, trail: &'t impl Trail<'a>) -> Result<Option<&'t Value<'a>>, String> {
        let mut found = trail.value(self.up);
        for step in &self.path {
            let (Step::Member(label) | Step::Element(label)) = step else { return Ok(None) };
            found = found.zip(label.text(trail)?).and_then(|(value, key)| value.get(&key));
        }
        Ok(found)
    }
}
