//! Streams a document, and checks that it is well formed.

use std::io::BufRead;

use flumen_model::{Content, ContentRef};
use flumen_processor::{Charset, Context, Error};
use quick_xml::events::{BytesStart, Event as Token};

use super::entities::Entities;
use super::is_declaration;

const NESTING: usize = 1000;
/// The most attributes of an element, and the most namespaces in scope.
const NAMES: usize = 1000;

/// Names and values.
pub type Pairs = [(String, String)];

pub enum Event<'a> {
    /// `attributes` include the element's namespace declarations, and `scope` is all those in force, outermost first.
    Start {
        name: &'a str,
        attributes: &'a Pairs,
        scope: &'a Pairs,
    },
    End(&'a str),
    /// Some of a text, which may come in several parts.
    Text(&'a str),
    Comment(&'a str),
    Instruction {
        target: &'a str,
        data: &'a str,
    },
}

/// The namespace of an element's name or of a prefixed attribute; `None` if its prefix is not declared.
pub fn namespace<'a>(name: &str, scope: &'a Pairs) -> Option<&'a str> {
    let prefix = name.split_once(':').map(|(prefix, _)| prefix);
    let declared = scope.iter().rev().find(|(declaration, _)| declaration.strip_prefix("xmlns:") == prefix);
    match (declared, prefix) {
        (Some((_, uri)), _) => Some(uri),
        (None, None) => Some(""),
        (None, Some("xml")) => Some("http://www.w3.org/XML/1998/namespace"),
        (None, Some(_)) => None,
    }
}

/// The document in UTF-8, if its first bytes say that it is in something else.
fn transcoded(content: ContentRef<'_>, cx: &Context) -> Result<Option<Content>, Error> {
    let mut buffer = Vec::new();
    let sliced = content.as_bytes().is_none().then(|| content.slice(0..200));
    let head = cx.read_whole(sliced.as_ref().map_or(content, Content::view), &mut buffer)?;
    let charset = match head {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Charset::Utf16,
        [b'<', b'?', b'x', b'm', b'l', ..] => {
            let head = String::from_utf8_lossy(&head[..head.len().min(200)]);
            let declaration = head.split("?>").next().unwrap_or_default();
            match declaration.split_once("encoding").and_then(|(_, rest)| rest.split(['"', '\'']).nth(1)) {
                Some(name) => {
                    Charset::named(name).ok_or_else(|| Error::failed(format!("the encoding `{name}` is unknown")))?
                }
                None => Charset::UTF8,
            }
        }
        _ => Charset::UTF8,
    };
    // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    if charset == Charset::UTF8 || head[0] == b'<' && !charset.has_ascii_line_endings() {
        return Ok(None);
    }
    Ok(Some(charset.decode(cx.read_whole(content, &mut Vec::new())?)?.into_owned().into()))
}

pub fn read(
    content: ContentRef<'_>,
    allow_doctype: bool,
    cx: &Context,
    visit: impl FnMut(Event<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let transcoded = transcoded(content, cx)?;
    let content = transcoded.as_ref().map_or(content, Content::view);
    Walk { allow_doctype, ..Walk::default() }.run(cx.read(content), visit)
}

#[derive(Default)]
struct Walk {
    allow_doctype: bool,
    entities: Entities,
    scope: Vec<(String, String)>,
    /// The length of `scope` outside each open element.
    open: Vec<usize>,
    has_root: bool,
    /// Kept with their buffers; only the first ones belong to the present element.
    attributes: Vec<(String, String)>,
}

fn is_name(name: &str) -> bool {
    let starts = |character: char| character.is_ascii_alphabetic() || matches!(character, '_' | ':' | '\u{c0}'..);
    name.starts_with(starts)
        && name.chars().all(|next| starts(next) || matches!(next, '0'..='9' | '-' | '.' | '\u{b7}'))
}

impl Walk {
    fn run(mut self, source: impl BufRead, mut visit: impl FnMut(Event<'_>) -> Result<(), Error>) -> Result<(), Error> {
        let mut reader = quick_xml::Reader::from_reader(source);
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().check_comments = true;
        let (mut buffer, mut text) = (Vec::new(), String::new());
        loop {
            buffer.clear();
            text.clear();
            let position = reader.buffer_position();
            let malformed = |reason: &str| Error::failed(format!("not valid XML at byte {}: {reason}", position + 1));
            let token = reader.read_event_into(&mut buffer).map_err(|error| match error {
                quick_xml::Error::Io(error) => {
                    std::sync::Arc::try_unwrap(error).map_or_else(Error::unavailable, Error::from)
                }
                error => malformed(&error.to_string()),
            })?;
            let is_outside = self.open.is_empty();
            match token {
                Token::Start(element) => {
                    let count = self.enter(&element).map_err(|reason| malformed(&reason))?;
                    visit(Event::Start {
                        name: element.name().0,
                        attributes: &self.attributes[..count],
                        scope: &self.scope,
                    })?;
                }
                Token::End(element) => {
                    self.scope.truncate(self.open.pop().unwrap_or(0));
                    visit(Event::End(element.name().0))?;
                }
                Token::Text(space) if is_outside && space.trim_ascii().is_empty() => {}
                Token::Text(_) | Token::CData(_) | Token::GeneralRef(_) if is_outside => {
                    return Err(malformed("text stands outside the root element"));
                }
                Token::Text(part) if part.bytes().any(|byte| byte < b' ' && !b"\t\n\r".contains(&byte)) => {
                    return Err(malformed("the text holds a control character"));
                }
                Token::Text(part) => visit(Event::Text(&part.xml10_content()))?,
                Token::CData(part) => visit(Event::Text(&part.xml10_content()))?,
                Token::GeneralRef(name) => {
                    self.entities.resolve(&name, &mut text).map_err(|reason| malformed(&reason))?;
                    visit(Event::Text(&text))?;
                }
                Token::Comment(comment) => visit(Event::Comment(&comment.xml10_content()))?,
                Token::PI(instruction) => {
                    visit(Event::Instruction {
                        target: instruction.target(),
                        data: instruction.content().trim_start(),
                    })?;
                }
                Token::DocType(doctype) if self.allow_doctype && !self.has_root => self.entities.declare(&doctype),
                Token::DocType(_) => return Err(malformed("a DOCTYPE is not allowed")),
                Token::Decl(_) if self.has_root => return Err(malformed("a second document starts")),
                Token::Decl(_) | Token::Empty(_) => {}
                Token::Eof if !self.has_root => return Err(malformed("there is no root element")),
                Token::Eof if !is_outside => return Err(malformed("the content ends inside an element")),
                Token::Eof => return Ok(()),
            }
        }
    }

    /// Reads the attributes, and says how many there are.
    fn enter(&mut self, element: &BytesStart<'_>) -> Result<usize, String> {
        if self.open.is_empty() && std::mem::replace(&mut self.has_root, true) {
            return Err("there is a second root element".to_owned());
        }
        if self.open.len() == NESTING {
            return Err(format!("elements are nested more than {NESTING} deep"));
        }
        self.open.push(self.scope.len());
        let mut count = 0;
        for attribute in element.attributes() {
            let attribute = attribute.map_err(|error| error.to_string())?;
            if count == NAMES || self.scope.len() == NAMES {
                return Err(format!("an element has more than {NAMES} attributes or namespaces"));
            }
            self.attributes.resize_with(self.attributes.len().max(count + 1), Default::default);
            let (name, value) = &mut self.attributes[count];
            attribute.key.0.clone_into(name);
            value.clear();
            match &*attribute.value {
                raw if raw.contains(['\t', '\n', '\r']) => {
                    self.entities.expand(&raw.replace("\r\n", " ").replace(['\t', '\n', '\r'], " "), value)?;
                }
                raw => self.entities.expand(raw, value)?,
            }
            if is_declaration(name) {
                self.scope.push((name.clone(), value.clone()));
            }
            count += 1;
        }
        let names = self.attributes[..count].iter().map(|(name, _)| name.as_str()).filter(|name| !is_declaration(name));
        for name in names.chain([element.name().0]) {
            if !is_name(name) {
                return Err(format!("`{name}` is not a name"));
            }
            if name.contains(':') && namespace(name, &self.scope).is_none() {
                return Err(format!("the prefix of `{name}` is not declared"));
            }
        }
        Ok(count)
    }
}
