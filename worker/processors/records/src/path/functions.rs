//! RecordPath's functions.

use bumpalo::Bump;
use flumen_expression::limits::TEXT_BYTES;
use flumen_expression::{JavaRegex, Replacement};
use flumen_processor::{Error, nearest};

use super::syntax::Term;
use super::{Spot, Spots};
use crate::Value;

macro_rules! functions {
    ($($variant:ident $name:literal $arguments:pat,)*) => {
        #[derive(Clone, Copy)]
        pub enum Function { $($variant,)* }

        impl Function {
            pub fn find(name: &str, arguments: usize) -> Result<Self, String> {
                match (name, arguments) {
                    $(($name, $arguments) => Ok(Self::$variant),)*
                    ($($name)|*, _) => Err(format!("`{name}` does not take {arguments} arguments")),
                    _ => {
                        let hint = nearest(name, [$($name),*]).map(|name| format!("; did you mean `{name}`?"));
                        Err(format!("there is no function `{name}`{}", hint.unwrap_or_default()))
                    }
                }
            }
        }
    };
}

functions! {
    Concat "concat" 1..,
    Coalesce "coalesce" 1..,
    Count "count" 1,
    FieldName "fieldName" 1,
    Substring "substring" 3,
    Before "substringBefore" 2,
    BeforeLast "substringBeforeLast" 2,
    After "substringAfter" 2,
    AfterLast "substringAfterLast" 2,
    Replace "replace" 3,
    ReplaceRegex "replaceRegex" 3,
    Upper "toUpperCase" 1,
    Lower "toLowerCase" 1,
    Trim "trim" 1,
    Contains "contains" 2,
    StartsWith "startsWith" 2,
    EndsWith "endsWith" 2,
    ContainsRegex "containsRegex" 2,
    MatchesRegex "matchesRegex" 2,
    IsEmpty "isEmpty" 1,
    IsBlank "isBlank" 1,
    Not "not" 1,
}

impl Function {
    pub fn takes_pattern(self) -> bool {
        matches!(self, Self::ReplaceRegex | Self::ContainsRegex | Self::MatchesRegex)
    }

    /// The tests come last in the list.
    pub fn is_test(self) -> bool {
        self as u8 >= Self::Contains as u8
    }

    pub fn call<'a>(
        self,
        arguments: &'a [Term],
        pattern: Option<&JavaRegex>,
        here: Spot<'a>,
        arena: &'a Bump,
    ) -> Result<Spots<'a>, Error> {
        let value = match self {
            Self::Concat => {
                let mut text = bumpalo::collections::String::new_in(arena);
                for argument in arguments {
                    text.extend(argument.select(here, arena)?.iter().filter_map(|spot| spot.value.text(arena)));
                }
                Value::Text(text.into_bump_str())
            }
            Self::Coalesce => {
                let mut values = arguments.iter().map(|argument| argument.value(here, arena));
                values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))?
            }
            Self::Count => {
                let count = arguments[0].select(here, arena)?.iter().filter(|spot| spot.value != Value::Absent).count();
                Value::Number(arena.alloc_str(itoa::Buffer::new().format(count)))
            }
            Self::Not => Value::Boolean(!arguments[0].holds(here, arena)?),
            _ => {
                let mut others = [""; 2];
                for (text, argument) in others.iter_mut().zip(&arguments[1..]) {
                    *text = argument.value(here, arena)?.text(arena).unwrap_or_default();
                }
                let mut spots = arguments[0].select(here, arena)?;
                if spots.is_empty() && matches!(self, Self::IsEmpty | Self::IsBlank) {
                    spots.push(Spot::computed(Value::Null));
                }
                for spot in &mut spots {
                    spot.value = self.apply(*spot, others, pattern, arena)?;
                }
                return Ok(spots);
            }
        };
        Ok(Spots::from_iter_in([Spot::computed(value)], arena))
    }

    /// A function of one value.
    fn apply<'a>(
        self,
        spot: Spot<'a>,
        [second, third]: [&str; 2],
        pattern: Option<&JavaRegex>,
        arena: &'a Bump,
    ) -> Result<Value<'a>, Error> {
        let text = match (self, spot.value.text(arena)) {
            (Self::FieldName, _) => return Ok(Value::Text(spot.name)),
            (_, Some(text)) => text,
            (Self::IsEmpty | Self::IsBlank, None) => return Ok(Value::Boolean(true)),
            (_, None) => return Ok(if self.is_test() { Value::Boolean(false) } else { Value::Null }),
        };
        let owned = |text: String| Value::Text(arena.alloc_str(&text));
        let part = |part: Option<&'a str>| Value::Text(part.filter(|_| !second.is_empty()).unwrap_or(text));
        Ok(match (self, pattern) {
            (Self::Substring, _) => Value::Text(substring(text, second, third)?),
            (Self::Before, _) => part(text.split_once(second).map(|parts| parts.0)),
            (Self::BeforeLast, _) => part(text.rsplit_once(second).map(|parts| parts.0)),
            (Self::After, _) => part(text.split_once(second).map(|parts| parts.1)),
            (Self::AfterLast, _) => part(text.rsplit_once(second).map(|parts| parts.1)),
            (Self::Replace, _) if text.matches(second).count().saturating_mul(third.len()) > TEXT_BYTES => {
                return Err(Error::failed("`replace` would add more than 16 MB of text"));
            }
            (Self::Replace, _) => owned(text.replace(second, third)),
            (Self::ReplaceRegex, Some(pattern)) => {
                let mut replaced = String::new();
                pattern.replace(text, &Replacement::new(third), usize::MAX, text.len() + TEXT_BYTES, &mut replaced)?;
                owned(replaced)
            }
            (Self::Upper, _) => owned(text.to_uppercase()),
            (Self::Lower, _) => owned(text.to_lowercase()),
            (Self::Trim, _) => Value::Text(text.trim()),
            (Self::Contains, _) => Value::Boolean(text.contains(second)),
            (Self::StartsWith, _) => Value::Boolean(text.starts_with(second)),
            (Self::EndsWith, _) => Value::Boolean(text.ends_with(second)),
            (Self::ContainsRegex, Some(pattern)) => Value::Boolean(pattern.find(text)?),
            (Self::MatchesRegex, Some(pattern)) => Value::Boolean(pattern.matches(text)?),
            (Self::IsEmpty, _) => Value::Boolean(text.is_empty()),
            (Self::IsBlank, _) => Value::Boolean(text.trim().is_empty()),
            _ => unreachable!("`call` deals with the others, and the parser gives patterns"),
        })
    }
}

/// Counts characters; -1 is the end.
fn substring<'a>(text: &'a str, start: &str, end: &str) -> Result<&'a str, Error> {
    let offset = |index: &str| {
        let index: i64 =
            index.parse().map_err(|_| Error::failed(format!("`substring` needs whole numbers, not `{index}`")))?;
        let index = if index < 0 { (text.chars().count() as i64 + 1 + index).max(0) } else { index };
        Ok::<_, Error>(text.char_indices().nth(index as usize).map_or(text.len(), |(offset, _)| offset))
    };
    Ok(text.get(offset(start)?..offset(end)?).unwrap_or_default())
}
