//! Escaping for JSON, XML, HTML and CSV, with the results of Apache Commons Text, which NiFi uses.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::LazyLock;

use super::entities::HTML;
use super::{Arguments, Function, SUBJECT, function};
use crate::eval::Node;
use crate::number::all_digits;
use crate::tree::Type;

const fn translator(name: &'static str, build: super::Build) -> Function {
    function(name, &[SUBJECT], Type::Text, build)
}

const XML: [(char, &str); 5] = [('"', "quot"), ('&', "amp"), ('\'', "apos"), ('<', "lt"), ('>', "gt")];

pub(super) const FUNCTIONS: &[Function] = &[
    translator("escapeJson", |args| each_character(args, escape_json))
        .about("Fit to stand between the quotes of a JSON string, in ASCII.")
        .example(r#"${literal('6" é'):escapeJson()}"#, r#"6\" \u00E9"#),
    translator("unescapeJson", |args| translate(args, unescape_json))
        .about("With JSON's escapes read.")
        .example(r"${literal('caf\u00e9'):unescapeJson()}", "café"),
    translator("escapeXml", |args| each_character(args, escape_xml))
        .about("Fit for XML 1.0. Characters that it cannot hold are left out.")
        .example("${literal('a<b'):escapeXml()}", "a&lt;b"),
    translator("unescapeXml", |args| {
        unescape_markup(args, |name| XML.iter().find(|(_, known)| *known == name).map(|(character, _)| *character))
    })
    .about("With XML's five entities and numeric references read.")
    .example("${literal('&lt;&#233;'):unescapeXml()}", "<é"),
    translator("escapeHtml3", |args| each_character(args, |character, out| escape_html(character, '\u{ff}', out)))
        .about("With the entities of HTML 3. An apostrophe stays as it is.")
        .example("${literal('é €'):escapeHtml3()}", "&eacute; €"),
    translator("unescapeHtml3", |args| {
        unescape_markup(args, |name| entity(name).filter(|character| *character <= '\u{ff}'))
    })
    .about("With the entities of HTML 3 and numeric references read.")
    .example("${literal('&eacute;'):unescapeHtml3()}", "é"),
    translator("escapeHtml4", |args| each_character(args, |character, out| escape_html(character, char::MAX, out)))
        .about("With the entities of HTML 4. An apostrophe stays as it is.")
        .example("${literal('é €'):escapeHtml4()}", "&eacute; &euro;"),
    translator("unescapeHtml4", |args| unescape_markup(args, entity))
        .about("With the entities of HTML 4 and numeric references read.")
        .example("${literal('&euro;'):unescapeHtml4()}", "€"),
    translator("escapeCsv", |args| {
        translate(args, |text, out| {
            match text.contains([',', '"', '\r', '\n']) {
                true => out.extend(["\"", &text.replace('"', "\"\""), "\""]),
                false => out.push_str(text),
            }
            Ok(())
        })
    })
    .about("As one CSV field, in quotes if it needs them.")
    .example("${tags:escapeCsv()}", r#""new,vip,new""#),
    translator("unescapeCsv", |args| {
        translate(args, |text, out| {
            let inside = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            out.push_str(&inside.map_or_else(|| text.to_owned(), |inside| inside.replace("\"\"", "\"")));
            Ok(())
        })
    })
    .about("The value of a CSV field.")
    .example(r#"${literal('"a,b"'):unescapeCsv()}"#, "a,b"),
];

/// Null becomes the empty text.
fn translate<'a>(
    args: &mut Arguments<'a>,
    write: impl Fn(&str, &mut String) -> Result<(), &'static str> + Send + 'a,
) -> Node<'a> {
    let subject = args.text();
    Node::text(move |row| {
        let text = subject.get(row).unwrap_or("");
        row.allow(text.len())?;
        row.try_write(|out| row.check(write(text, out)))
    })
}

fn each_character<'a>(args: &mut Arguments<'a>, write: impl Fn(char, &mut String) + Send + 'a) -> Node<'a> {
    translate(args, move |text, out| {
        text.chars().for_each(|character| write(character, out));
        Ok(())
    })
}

/// Each letter that follows a backslash, and the control character that it stands for.
const CONTROLS: [(char, char); 5] = [('b', '\x08'), ('f', '\x0c'), ('n', '\n'), ('r', '\r'), ('t', '\t')];

fn escape_json(character: char, out: &mut String) {
    match character {
        '"' | '\\' | '/' => out.extend(['\\', character]),
        ' '..='~' => out.push(character),
        _ if let Some((letter, _)) = CONTROLS.iter().find(|(_, control)| *control == character) => {
            out.extend(['\\', *letter])
        }
        _ => character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(out, "\\u{unit:04X}")),
    }
}

fn unescape_json(mut text: &str, out: &mut String) -> Result<(), &'static str> {
    while let Some((before, rest)) = text.split_once('\\') {
        out.push_str(before);
        let (character, length) = match rest.chars().next() {
            Some('u') => {
                let escape = crate::json::unicode_escape(&rest[1..]).ok_or(r"`\u` needs four hexadecimal digits")?;
                (Some(escape.0), escape.1 + 1)
            }
            // Java's octal escapes are read too.
            Some(first @ '0'..='7') => {
                let length =
                    rest.chars().take(if first < '4' { 3 } else { 2 }).take_while(|digit| digit.is_digit(8)).count();
                (u8::from_str_radix(&rest[..length], 8).ok().map(char::from), length)
            }
            Some('\\') => (Some('\\'), 1),
            next => CONTROLS
                .iter()
                .find(|(letter, _)| Some(*letter) == next)
                .map_or((None, 0), |(_, control)| (Some(*control), 1)),
        };
        out.extend(character);
        text = &rest[length..];
    }
    out.push_str(text);
    Ok(())
}

fn escape_xml(character: char, out: &mut String) {
    match character {
        '\t' | '\n' | '\r' => out.push(character),
        ..' ' | '\u{fffe}' | '\u{ffff}' => {}
        '\x7f'..='\u{84}' | '\u{86}'..='\u{9f}' => _ = write!(out, "&#{};", character as u32),
        _ if let Some((_, name)) = XML.iter().find(|(known, _)| *known == character) => out.extend(["&", name, ";"]),
        _ => out.push(character),
    }
}

fn escape_html(character: char, highest: char, out: &mut String) {
    match HTML.binary_search_by_key(&character, |(known, _)| *known) {
        Ok(index) if character <= highest => out.extend(["&", HTML[index].1, ";"]),
        _ => out.push(character),
    }
}

fn entity(name: &str) -> Option<char> {
    static BY_NAME: LazyLock<HashMap<&str, char>> =
        LazyLock::new(|| HTML.iter().map(|&(character, name)| (name, character)).collect());
    BY_NAME.get(name).copied()
}

fn unescape_markup<'a>(args: &mut Arguments<'a>, named: fn(&str) -> Option<char>) -> Node<'a> {
    let reference = move |name: &str| {
        let Some(number) = name.strip_prefix('#') else { return named(name) };
        let (digits, radix) = number.strip_prefix(['x', 'X']).map_or((number, 10), |hex| (hex, 16));
        char::from_u32(u32::from_str_radix(digits, radix).ok().filter(|_| all_digits(digits, radix))?)
    };
    translate(args, move |text, out| {
        let mut pieces = text.split('&');
        out.extend(pieces.next());
        for piece in pieces {
            match piece.split_once(';').and_then(|(name, rest)| Some((reference(name)?, rest))) {
                Some((character, rest)) => out.extend([character.encode_utf8(&mut [0; 4]), rest]),
                None => out.extend(["&", piece]),
            }
        }
        Ok(())
    })
}
