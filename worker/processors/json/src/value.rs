//! A JSON tree that can be changed. It borrows from the text that it was read from, and numbers keep their digits.

use std::borrow::Cow;

use flumen_expression::json::{Document, Kind, Node, write_string};
use indexmap::IndexMap;

pub type Text<'a> = Cow<'a, str>;
pub type Members<'a> = IndexMap<Text<'a>, Value<'a>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Number(Text<'a>),
    String(Text<'a>),
    List(Vec<Value<'a>>),
    Map(Box<Members<'a>>),
}

pub fn parse(bytes: &[u8]) -> Result<Document<'_>, String> {
    Document::parse(bytes).map_err(|error| error.to_string())
}

impl<'a> From<Node<'a>> for Value<'a> {
    fn from(node: Node<'a>) -> Self {
        match node.kind() {
            Kind::Object => {
                Self::Map(Box::new(node.members().map(|(key, value)| (key.text(), value.into())).collect()))
            }
            Kind::Array => Self::List(node.elements().map(Self::from).collect()),
            Kind::String => Self::String(node.text()),
            Kind::Number => Self::Number(node.raw().into()),
            Kind::Null => Self::Null,
            _ => Self::Bool(node.raw() == "true"),
        }
    }
}

impl<'a> Value<'a> {
    pub fn empty_map() -> Self {
        Self::Map(Box::default())
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn to_static(&self) -> Value<'static> {
        let own = |text: &Text<'_>| Text::Owned(text.to_string());
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(*value),
            Self::Number(text) => Value::Number(own(text)),
            Self::String(text) => Value::String(own(text)),
            Self::List(items) => Value::List(items.iter().map(Self::to_static).collect()),
            Self::Map(members) => {
                Value::Map(Box::new(members.iter().map(|(key, value)| (own(key), value.to_static())).collect()))
            }
        }
    }

    /// The text of a string, number or boolean.
    pub fn scalar(&self) -> Option<Text<'a>> {
        match self {
            Self::Bool(value) => Some(if *value { "true" } else { "false" }.into()),
            Self::Number(text) | Self::String(text) => Some(text.clone()),
            _ => None,
        }
    }

    /// A member by its name, or an element by its index.
    pub fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Map(members) => members.get(key),
            Self::List(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        match self {
            Self::Map(members) => members.get_mut(key),
            Self::List(items) => items.get_mut(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    /// The members, or the elements with their indexes as keys.
    pub fn entries(&self) -> impl Iterator<Item = (Text<'a>, &Self)> {
        (0..).map_while(move |index| match self {
            Self::Map(members) => members.get_index(index).map(|(key, value)| (key.clone(), value)),
            Self::List(items) => items.get(index).map(|item| (index.to_string().into(), item)),
            _ => None,
        })
    }

    pub fn for_each_mut(&mut self, mut visit: impl FnMut(&str, &mut Self)) {
        match self {
            Self::Map(members) => members.iter_mut().for_each(|(key, value)| visit(key, value)),
            Self::List(items) => items.iter_mut().enumerate().for_each(|(index, item)| visit(&index.to_string(), item)),
            _ => {}
        }
    }

    /// With an `indent`, each member of an object has a line, and the elements of an array share one.
    pub fn write(&self, indent: Option<usize>, out: &mut String) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
            Self::Number(text) => out.push_str(text),
            Self::String(text) => write_string(text, out),
            Self::List(items) => {
                out.push('[');
                for (index, item) in items.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    out.extend(indent.map(|_| ' '));
                    item.write(indent, out);
                }
                out.push_str(if indent.is_some() { " ]" } else { "]" });
            }
            Self::Map(members) => {
                let inner = indent.map(|indent| indent + 2);
                out.push('{');
                for (index, (key, value)) in members.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    break_line(inner, out);
                    write_string(key, out);
                    out.push_str(if indent.is_some() { " : " } else { ":" });
                    value.write(inner, out);
                }
                if members.is_empty() {
                    out.extend(indent.map(|_| ' '));
                } else {
                    break_line(indent, out);
                }
                out.push('}');
            }
        }
    }
}

fn break_line(indent: Option<usize>, out: &mut String) {
    if let Some(indent) = indent {
        out.push('\n');
        out.extend(std::iter::repeat_n(' ', indent));
    }
}

/// Counts the nulls that fill the gaps in a document's arrays, since one index in the data could ask for any number.
#[derive(Default)]
pub struct Gaps(usize);

impl Gaps {
    const MOST: usize = 4_000_000;

    /// The element at `index`, to which the array grows if it must.
    pub fn reach<'v, 'a>(&mut self, items: &'v mut Vec<Value<'a>>, index: usize) -> Result<&'v mut Value<'a>, String> {
        if index >= items.len() {
            self.0 = self.0.saturating_add(index - items.len());
            if self.0 > Self::MOST {
                return Err(format!("the index {index} would leave more than {} gaps in arrays", Self::MOST));
            }
            items.resize(index + 1, Value::Null);
        }
        Ok(&mut items[index])
    }
}
