//! Java's replacement strings: `$1`, `${name}`, and a backslash before anything that is meant literally.

use super::Groups;
use crate::EvalError;
use crate::error::excerpt;
use crate::syntax::Cursor;

/// As in Java, a fault in it shows only when there is a match to replace.
#[derive(Clone, Debug)]
pub struct Replacement(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    /// Digits after `$`. As many belong to the number as still name a group.
    Numbered(String),
    Named(String),
    Invalid(&'static str),
}

impl Replacement {
    pub fn new(text: &str) -> Self {
        let mut cursor = Cursor::new(text, 0);
        let mut parts = Vec::new();
        while !cursor.rest.is_empty() {
            parts.push(if cursor.eat("\\") {
                cursor.take_char().map_or(Part::Invalid("ends with a lone backslash"), |plain| Part::Text(plain.into()))
            } else if cursor.eat("${") {
                let name = cursor.take_while(|character| character.is_ascii_alphanumeric());
                if cursor.eat("}") { Part::Named(name.into()) } else { Part::Invalid("has a `${` without `}`") }
            } else if cursor.eat("$") {
                match cursor.take_while(|character| character.is_ascii_digit()) {
                    "" => Part::Invalid(r"has a `$` without a group; a dollar sign is written `\$`"),
                    digits => Part::Numbered(digits.into()),
                }
            } else {
                Part::Text(cursor.take_while(|character| !matches!(character, '\\' | '$')).into())
            });
        }
        Self(parts)
    }

    /// A replacement that is `text` as it stands.
    pub fn literal(text: &str) -> Self {
        Self(vec![Part::Text(text.into())])
    }

    pub(super) fn uses_groups(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Numbered(_) | Part::Named(_)))
    }

    /// Appends what one match is replaced by.
    pub fn expand(&self, groups: &Groups<'_, '_>, out: &mut String) -> Result<(), EvalError> {
        self.expand_within(groups, usize::MAX, out)
    }

    pub(super) fn expand_within(
        &self,
        groups: &Groups<'_, '_>,
        limit: usize,
        out: &mut String,
    ) -> Result<(), EvalError> {
        let missing = |group: &str| EvalError::new(format!("the regex has no group {}", excerpt(group)));
        for part in &self.0 {
            match part {
                Part::Text(text) => out.push_str(text),
                Part::Invalid(reason) => return Err(EvalError::new(format!("the replacement {reason}"))),
                Part::Named(name) => {
                    let group = groups.translation.names.iter().find(|(known, _)| known == name);
                    out.push_str(groups.get(group.ok_or_else(|| missing(name))?.1).unwrap_or(""));
                }
                Part::Numbered(digits) => {
                    let group = |length: usize| Some((digits[..length].parse::<usize>().ok()?, length));
                    let known = (1..=digits.len())
                        .map_while(group)
                        .take_while(|(group, _)| *group < groups.translation.groups.len());
                    let (group, length) = known.last().ok_or_else(|| missing(&digits[..1]))?;
                    out.extend([groups.get(group).unwrap_or(""), &digits[length..]]);
                }
            }
            if out.len() > limit {
                return Err(EvalError::new("the text with its replacements would be over the size limit"));
            }
        }
        Ok(())
    }
}
