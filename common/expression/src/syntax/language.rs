//! NiFi's Expression Language: `${subject:function(argument):function()}`.

use super::{Context, Cursor, Parsed, template};
use crate::error::{did_you_mean, excerpt};
use crate::eval::{Each, Reduction, Source};
use crate::functions::{self, Place};
use crate::tree::{Expr, Form, Type};
use crate::{CompileError, JavaRegex};

/// The subjects that stand for several values.
const SEVERAL: [&str; 6] = [
    "anyAttribute",
    "allAttributes",
    "anyMatchingAttribute",
    "allMatchingAttributes",
    "anyDelineatedValue",
    "allDelineatedValues",
];
const REDUCERS: [&str; 2] = ["count", "join"];

/// Parses text that is exactly one `${…}`.
pub(crate) fn whole(mut cursor: Cursor<'_>, context: &mut Context<'_>) -> Parsed {
    let expression = expression(&mut cursor, context, true)?;
    if cursor.rest.is_empty() { Ok(expression) } else { Err(cursor.expected("the end of the expression")) }
}

fn expression(cursor: &mut Cursor<'_>, context: &mut Context<'_>, outermost: bool) -> Parsed {
    context.nested(cursor.position(), |context| {
        cursor.expect("$")?;
        skip(cursor).expect("{")?;
        let start = skip(cursor).position();
        let (mut value, mut several) = subject(cursor, context)?;
        let mut reduced_by = None;
        while skip(cursor).eat(":") {
            let at = skip(cursor).position();
            let name = word(cursor);
            if let Some(reducer) = reduced_by.filter(|_| outermost) {
                let advice = format!("no function can follow {reducer}(); wrap it as ${{literal(${{…}}):{name}(…)}}");
                return Err(CompileError::at(at, advice));
            }
            if REDUCERS.contains(&name) {
                value = reduce(name, value, several.take(), arguments(cursor, context)?, at)?;
                reduced_by = Some(name);
                continue;
            }
            let function = chained_function(name, at, cursor)?;
            let mut all = vec![value];
            all.extend(arguments(cursor, context)?);
            value = Expr::call(function, all, 1, at)?;
        }
        if !cursor.eat("}") {
            return Err(cursor.expected("`:` or `}`"));
        }
        match several {
            None => Ok(value),
            Some((source, reduction)) if value.gives == Type::Boolean => {
                Expr::each(Each { source, body: value, reduction }, Type::Boolean, start)
            }
            Some(_) => {
                let message = "a subject with several values must end in a true/false test, or in count() or join()";
                Err(CompileError::at(start, message))
            }
        }
    })
}

fn chained_function(name: &str, at: usize, cursor: &Cursor<'_>) -> Parsed<&'static functions::Function> {
    if name.is_empty() {
        return Err(cursor.expected("a function"));
    }
    functions::find(name, Place::Chained).ok_or_else(|| {
        let hint = match functions::find(name, Place::Subject) {
            Some(_) => format!(" here; it takes no subject, as in ${{{name}(…)}}"),
            None => did_you_mean(name, functions::names(Place::Chained).chain(REDUCERS)),
        };
        CompileError::at(at, format!("there is no function `{}`{hint}", excerpt(name)))
    })
}

type Several = (Source, Reduction);

fn reduce(name: &str, body: Expr, several: Option<Several>, mut arguments: Vec<Expr>, at: usize) -> Parsed {
    let (reduction, gives) = match (name, arguments.len()) {
        ("count", 0) => (Reduction::Count, Type::Number),
        ("join", 1) => (Reduction::Join(arguments.remove(0)), Type::Text),
        ("count", _) => return Err(CompileError::at(at, "count takes no arguments")),
        _ => return Err(CompileError::at(at, "join takes 1 argument")),
    };
    let source = match several {
        Some((_, Reduction::Any)) => {
            return Err(CompileError::at(at, format!("{name}() needs a subject that starts with `all`, not `any`")));
        }
        Some((source, _)) => source,
        None => Source::Values(Vec::new()),
    };
    Expr::each(Each { source, body, reduction }, gives, at)
}

fn subject(cursor: &mut Cursor<'_>, context: &mut Context<'_>) -> Parsed<(Expr, Option<Several>)> {
    let at = cursor.position();
    let attribute = |name: Expr| Ok((Expr::call(functions::builtin("attribute"), vec![name], 0, at)?, None));
    match cursor.peek() {
        Some('$') => return attribute(expression(cursor, context, false)?),
        Some('\'' | '"') => return attribute(string(cursor, context)?),
        Some('#') if cursor.rest.starts_with("#{") => return Ok((context.parameter(cursor)?, None)),
        _ => {}
    }
    let mut as_number = *cursor;
    let name = word(cursor);
    if name.is_empty() {
        return Err(cursor.expected("an attribute's name or a function"));
    }
    let is_called = skip(cursor).rest.starts_with('(');
    if is_called && SEVERAL.contains(&name) {
        let source = several(name, arguments(cursor, context)?, at)?;
        let reduction = if name.starts_with("any") { Reduction::Any } else { Reduction::All };
        return Ok((Expr::leaf(Form::Item, Type::Text), Some((source, reduction))));
    }
    let standalone = functions::find(name, Place::Subject);
    let is_chained = functions::find(name, Place::Chained).is_some() || REDUCERS.contains(&name);
    let is_number = as_number.number()?.is_some() && as_number.position() == at + name.len();
    let problem = match standalone {
        Some(function) if is_called => return Ok((Expr::call(function, arguments(cursor, context)?, 0, at)?, None)),
        None if is_called && is_chained => format!("{name} needs a subject, as in ${{filename:{name}(…)}}"),
        None if is_called => {
            let hint = did_you_mean(name, functions::names(Place::Subject).chain(SEVERAL));
            format!("there is no function `{}`{hint}", excerpt(name))
        }
        _ if standalone.is_some() || is_chained || SEVERAL.contains(&name) || is_keyword(name) => {
            format!("`{name}` is a reserved word; an attribute of that name is written ${{'{name}'}}")
        }
        _ if is_number || name.starts_with(|first: char| first.is_ascii_digit()) => {
            format!("a name that starts like a number needs quotes: ${{'{}'}}", excerpt(name))
        }
        _ => return attribute(Expr::text(Some(name.to_owned()), true)),
    };
    Err(CompileError::at(at, problem))
}

fn is_keyword(name: &str) -> bool {
    matches!(name, "true" | "false" | "null")
}

fn several(name: &str, arguments: Vec<Expr>, at: usize) -> Parsed<Source> {
    let error = |message: String| CompileError::at(at, message);
    if name.contains("Delineated") {
        let [text, delimiter, ..] = &arguments[..] else {
            return Err(error(format!("{name} takes a text and a delimiter")));
        };
        if [text, delimiter]
            .iter()
            .any(|part| part.gives != Type::Text && part.as_constant().is_some_and(|c| c.literal))
        {
            return Err(error(format!("the arguments of {name} must be quoted text or expressions")));
        }
        let arguments = arguments.into_iter().take(2).collect();
        return Ok(Source::List(Expr::call(functions::builtin("split"), arguments, 0, at)?));
    }
    let texts = arguments.iter().map(|argument| {
        let constant = argument.as_constant().filter(|_| argument.gives == Type::Text)?;
        constant.text.clone().filter(|text| name.contains("Matching") || !text.trim().is_empty())
    });
    let texts = texts.collect::<Option<Vec<String>>>().filter(|texts| !texts.is_empty());
    let texts = texts.ok_or_else(|| error(format!("{name} takes one or more names in quotes")))?;
    if !name.contains("Matching") {
        return Ok(Source::Values(
            texts.into_iter().map(|name| Expr::leaf(Form::Attribute(name), Type::Text)).collect(),
        ));
    }
    let patterns = texts.iter().map(|text| JavaRegex::new(text)).collect::<Result<_, _>>();
    patterns.map(Source::Matching).map_err(|problem| error(format!("{name} has an invalid regex: {}", problem.message)))
}

fn arguments(cursor: &mut Cursor<'_>, context: &mut Context<'_>) -> Parsed<Vec<Expr>> {
    skip(cursor).expect("(")?;
    let mut arguments = Vec::new();
    while !skip(cursor).eat(")") {
        if !arguments.is_empty() && !cursor.eat(",") {
            return Err(cursor.expected("`,` or `)`"));
        }
        arguments.push(argument(skip(cursor), context)?);
    }
    Ok(arguments)
}

fn argument(cursor: &mut Cursor<'_>, context: &mut Context<'_>) -> Parsed {
    match cursor.peek() {
        Some('$') => return expression(cursor, context, false),
        Some('\'' | '"') => return string(cursor, context),
        Some('#') if cursor.rest.starts_with("#{") => return context.parameter(cursor),
        _ => {}
    }
    if let Some(number) = cursor.number()? {
        return Ok(Expr::number(number));
    }
    let start = *cursor;
    match word(cursor) {
        "true" => Ok(Expr::boolean(true)),
        "false" => Ok(Expr::boolean(false)),
        "null" => Ok(Expr::text(None, true)),
        _ => Err(start.expected("quoted text, a number, true, false, null or ${…}")),
    }
}

fn string(cursor: &mut Cursor<'_>, context: &mut Context<'_>) -> Parsed {
    let start = *cursor;
    let quote = cursor.take_char();
    let mut text = String::new();
    loop {
        let here = *cursor;
        match cursor.take_char() {
            None => return Err(start.error("this quote is never closed")),
            Some('\n' | '\r' | '\t') => return Err(here.error(r"write a line break or tab in quotes as \n, \r or \t")),
            Some('\\') => match cursor.take_char() {
                Some('n') => text.push('\n'),
                Some('r') => text.push('\r'),
                Some('t') => text.push('\t'),
                Some(quote @ ('\'' | '"')) => text.push(quote),
                other => text.extend(['\\'].into_iter().chain(other)),
            },
            found if found == quote => return template::quoted(&text, start.position() + 1, context),
            Some(character) => text.push(character),
        }
    }
}

fn word<'t>(cursor: &mut Cursor<'t>) -> &'t str {
    cursor.take_while(|character| !"${}()[],:;/*' \t\r\n".contains(character))
}

/// Skips spaces, and comments from `#` to the end of a line.
fn skip<'c, 't>(cursor: &'c mut Cursor<'t>) -> &'c mut Cursor<'t> {
    loop {
        let mut ahead = *cursor.skip_space();
        if !ahead.eat("#") || ahead.take_char() == Some('{') {
            return cursor;
        }
        ahead.take_while(|character| character != '\n');
        if !ahead.eat("\n") {
            return cursor;
        }
        *cursor = ahead;
    }
}
