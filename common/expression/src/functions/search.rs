//! Functions that look for text or a regex, and replace it.

use super::logic::{is_blank, same};
use super::text::units;
use super::{Arguments, Function, Parameter, Pattern, SUBJECT, any, function, pattern};
use crate::eval::Node;
use crate::number::java_trim;
use crate::tree::Type;
use crate::{EvalError, JavaRegex, Replacement, limits};

const REGEX: Parameter = pattern::<JavaRegex>("regex");
const REPLACING: &[Parameter] = &[SUBJECT, REGEX.unchecked(), pattern::<Replacement>("replacement")];

pub(super) const FUNCTIONS: &[Function] = &[
    function("startsWith", &[SUBJECT, any("prefix")], Type::Boolean, |args| {
        args.compare(|text, prefix| same(&text.as_bytes()[..prefix.len().min(text.len())], prefix.as_bytes()))
    })
    .about("Whether it starts with the prefix.")
    .example("${filename:startsWith('Orders')}", "true"),
    function("endsWith", &[SUBJECT, any("suffix")], Type::Boolean, |args| {
        args.compare(|text, end| same(&text.as_bytes()[text.len().saturating_sub(end.len())..], end.as_bytes()))
    })
    .about("Whether it ends with the suffix.")
    .example("${filename:endsWith('.csv')}", "true"),
    function("contains", &[SUBJECT, any("part")], Type::Boolean, |args| args.compare(|text, part| text.contains(part)))
        .about("Whether the part is anywhere in it.")
        .example("${food:contains('zz')}", "true"),
    function("indexOf", &[SUBJECT, any("part")], Type::Number, |args| index(args, find))
        .about("Where the part first occurs, counted from 0, or -1.")
        .example("${food:indexOf('z')}", "2"),
    function("lastIndexOf", &[SUBJECT, any("part")], Type::Number, |args| index(args, find_last))
        .about("Where the part last occurs, or -1.")
        .example("${food:lastIndexOf('z')}", "3"),
    function("find", &[SUBJECT, REGEX], Type::Boolean, |args| test(args, JavaRegex::find))
        .about("Whether the regex matches anywhere in it.")
        .example(r"${filename:find('\d{4}')}", "true"),
    function("matches", &[SUBJECT, REGEX], Type::Boolean, |args| test(args, JavaRegex::matches))
        .about("Whether the regex matches all of it.")
        .example(r"${filename:matches('\d{4}')}", "false"),
    function("replace", &[SUBJECT, any("part"), any("replacement")], Type::Text, |args| {
        let (subject, part, replacement) = (args.text(), args.text(), args.text());
        Node::text(move |row| {
            let text = subject.get(row)?;
            let part = row.require(part.get(row), "the text to replace")?;
            let replacement = row.require(replacement.get(row), "the replacement")?;
            match *part.as_bytes() {
                [byte] => row.join(text.split(char::from(byte)), replacement),
                _ => row.join(text.split(part), replacement),
            }
        })
    })
    .about("With every occurrence of the part replaced. Both are plain text.")
    .example("${filename:replace('.', '_')}", "Orders_2026_csv"),
    function("replaceFirst", REPLACING, Type::Text, |args| replace(args, 1))
        .about(r"With the regex's first match replaced. In the replacement, `$1` is a group and `\$` a dollar sign.")
        .example("${food:replaceFirst('z', 'Z')}", "piZza"),
    function("replaceAll", REPLACING, Type::Text, |args| replace(args, usize::MAX))
        .about("With every match of the regex replaced.")
        .example(r"${filename:replaceAll('(\w+)\.(\d+)', '$2-$1')}", "2026-Orders.csv"),
    function("replaceByPattern", &[SUBJECT, pattern::<Rules>("rules")], Type::Text, |args| {
        let (subject, rules) = (args.text(), args.pattern::<Rules>());
        Node::text(move |row| {
            let text = subject.get(row)?;
            rules.with_optional(row, |rules| {
                for (regex, result) in rules.iter().flat_map(|rules| &rules.0) {
                    if row.check(regex.matches(text))? {
                        return row.keep(result);
                    }
                }
                Some(text)
            })
        })
    })
    .about("The result of the first rule in `regex:result, …` whose regex matches all of it, or else the subject.")
    .example("${food:replaceByPattern('t.*:mexican, p.*:italian')}", "italian"),
];

/// Most marks are one character, for which the general search is slow to start.
#[inline]
pub(super) fn find(text: &str, part: &str) -> Option<usize> {
    match *part.as_bytes() {
        [wanted] if text.len() <= 32 => text.bytes().position(|byte| byte == wanted),
        [wanted] => memchr::memchr(wanted, text.as_bytes()),
        _ => memchr::memmem::find(text.as_bytes(), part.as_bytes()),
    }
}

#[inline]
pub(super) fn find_last(text: &str, part: &str) -> Option<usize> {
    match *part.as_bytes() {
        [wanted] if text.len() <= 32 => text.bytes().rposition(|byte| byte == wanted),
        [wanted] => memchr::memrchr(wanted, text.as_bytes()),
        _ => memchr::memmem::rfind(text.as_bytes(), part.as_bytes()),
    }
}

fn index<'a>(args: &mut Arguments<'a>, find: fn(&str, &str) -> Option<usize>) -> Node<'a> {
    let (subject, part) = (args.text(), args.text());
    Node::whole(move |row| {
        let Some(text) = subject.get(row) else { return Some(-1) };
        Some(find(text, row.require(part.get(row), "the text to look for")?).map_or(-1, |at| units(&text[..at]) as i64))
    })
}

fn test<'a>(
    args: &mut Arguments<'a>,
    test: impl Fn(&JavaRegex, &str) -> Result<bool, EvalError> + Send + 'a,
) -> Node<'a> {
    let (subject, regex) = (args.text(), args.pattern::<JavaRegex>());
    Node::test(move |row| {
        let text = subject.get(row)?;
        regex.with_optional(row, |regex| row.check(test(regex?, text)))
    })
}

fn replace<'a>(args: &mut Arguments<'a>, most: usize) -> Node<'a> {
    let (subject, regex, replacement) = (args.text(), args.pattern::<JavaRegex>(), args.pattern::<Replacement>());
    Node::text(move |row| {
        let text = subject.get(row)?;
        regex.with(row, "the regex", |regex| {
            replacement.with_optional(row, |replacement| match replacement {
                Some(replacement) => row.try_write(|out| {
                    row.check(regex.replace(text, replacement, most, limits::TEXT_BYTES, out)).map(drop)
                }),
                None if row.check(regex.find(text))? => {
                    row.fail("the replacement has no value; a named group is written $${name}")
                }
                None => Some(text),
            })
        })
    })
}

struct Rules(Vec<(JavaRegex, String)>);

impl Pattern for Rules {
    fn prepare(text: &str) -> Result<Self, String> {
        let mut rules = Vec::new();
        for rule in text.trim_end_matches(',').split(',').filter(|_| !is_blank(text)) {
            let mut parts = java_trim(rule).trim_end_matches(':').split(':');
            let (Some(regex), Some(result)) = (parts.next(), parts.next()) else {
                return Err("each rule is written regex:result, and a regex cannot hold a comma or a colon".into());
            };
            // NiFi passes over a rule that is blank or invalid.
            if let (Ok(compiled), false) = (JavaRegex::new(regex), is_blank(regex) || is_blank(result)) {
                rules.push((compiled, result.to_owned()));
            }
        }
        Ok(Self(rules))
    }
}
