//! Call expressions: `and(gt(readField(<…>), 900), attribute("food") == "pizza")`.

use super::{Context, Cursor, Parsed};
use crate::CompileError;
use crate::error::{did_you_mean, excerpt};
use crate::eval::{Field, Step};
use crate::functions::{self, Place};
use crate::tree::{Expr, Form, Type};

/// Binary operators, from the loosest to the tightest. Within a level, a longer one comes before its prefix.
const OPERATORS: [&[&str]; 6] =
    [&["||"], &["&&"], &["==", "!="], &["<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];

/// Parses a whole call expression. A bare name is a variable if `variables` allows them.
pub(crate) fn parse(text: &str, variables: bool, context: &mut Context<'_>) -> Parsed {
    let mut parser = Parser { cursor: Cursor::new(text, 0), variables };
    let expression = parser.binary(0, context)?;
    match parser.cursor.skip_space().peek() {
        None => Ok(expression),
        Some('=') => Err(parser.cursor.error("write `==` to compare")),
        Some(_) => Err(parser.cursor.expected("an operator or the end")),
    }
}

struct Parser<'t> {
    cursor: Cursor<'t>,
    variables: bool,
}

impl Parser<'_> {
    /// Parses operands joined by operators of level `loosest` or tighter.
    fn binary(&mut self, loosest: usize, context: &mut Context<'_>) -> Parsed {
        let mut left = self.operand(context)?;
        loop {
            let at = self.cursor.skip_space().position();
            let next = (loosest..OPERATORS.len())
                .find_map(|level| Some((level, *OPERATORS[level].iter().find(|operator| self.cursor.eat(operator))?)));
            let Some((level, operator)) = next else { return Ok(left) };
            let right = self.binary(level + 1, context)?;
            let name = match operator {
                "||" => "or",
                "&&" => "and",
                _ => operator,
            };
            left = Expr::call(functions::builtin(name), vec![left, right], 0, at)?;
        }
    }

    fn operand(&mut self, context: &mut Context<'_>) -> Parsed {
        let at = self.cursor.skip_space().position();
        if let Some(number) = self.cursor.number()? {
            return Ok(Expr::number(number));
        }
        context.nested(at, |context| match self.cursor.peek() {
            Some('"' | '\'') => self.string(),
            Some('#') => context.parameter(&mut self.cursor),
            _ if self.cursor.eat("!") => Expr::call(functions::builtin("not"), vec![self.operand(context)?], 0, at),
            _ if self.cursor.eat("-") => {
                let zero = Expr::number(crate::number::Number::Whole(0));
                Expr::call(functions::builtin("-"), vec![zero, self.operand(context)?], 0, at)
            }
            _ if self.cursor.eat("(") => {
                let inner = self.binary(0, context)?;
                self.cursor.skip_space().expect(")").map(|()| inner)
            }
            Some(first) if first.is_alphabetic() || first == '_' => self.named(context),
            Some('$') => Err(self.cursor.error(r#"a call expression reads an attribute as attribute("name")"#)),
            _ => Err(self.cursor.expected("a value")),
        })
    }

    fn named(&mut self, context: &mut Context<'_>) -> Parsed {
        let at = self.cursor.position();
        let name = self.cursor.take_while(|character| character.is_alphanumeric() || matches!(character, '_' | '.'));
        if !self.cursor.skip_space().eat("(") {
            return match name {
                "true" | "false" => Ok(Expr::boolean(name == "true")),
                "null" => Ok(Expr::text(None, true)),
                "emptyJsonArray" | "emptyJsonObject" => Expr::call(functions::builtin(name), Vec::new(), 0, at),
                _ if self.variables => Ok(Expr::leaf(Form::Variable(name.to_owned()), Type::Any)),
                _ => {
                    let name = excerpt(name);
                    let advice = format!(r#"`{name}` means nothing here; write attribute("{name}") or "{name}""#);
                    Err(CompileError::at(at, advice))
                }
            };
        }
        if name == "readField" {
            let field = self.field()?;
            return self.cursor.skip_space().expect(")").map(|()| Expr::leaf(Form::Field(field), Type::Any));
        }
        let function = functions::find(name, Place::Call).ok_or_else(|| {
            let hint = did_you_mean(name, functions::names(Place::Call).chain(["readField"]));
            CompileError::at(at, format!("there is no function `{}`{hint}", excerpt(name)))
        })?;
        let mut arguments = Vec::new();
        while !self.cursor.skip_space().eat(")") {
            if !arguments.is_empty() && !self.cursor.eat(",") {
                return Err(self.cursor.expected("`,` or `)`"));
            }
            arguments.push(self.binary(0, context)?);
        }
        Expr::call(function, arguments, 0, at)
    }

    /// Parses `<step|step|…>`.
    fn field(&mut self) -> Parsed<Field> {
        self.cursor.skip_space().expect("<")?;
        let mut field: Option<Field> = None;
        loop {
            let start = *self.cursor.skip_space();
            let text = self.cursor.take_while(|character| !matches!(character, '|' | '>')).trim_end();
            let (kind, rest) = text.split_once('/').unwrap_or((text, ""));
            match (&mut field, kind, rest.split_once('=')) {
                (None, "builtin:document", _) if !rest.is_empty() => {
                    field = Some(Field { document: rest.to_owned(), steps: Vec::new() });
                }
                (None, _, _) => return Err(start.error("a field starts with `builtin:document/NAME`")),
                (Some(field), _, _) if field.steps.len() >= crate::limits::JSON_DEPTH => {
                    return Err(start.error("the field is deeper than any document may be"));
                }
                (Some(field), "builtin:key", _) if !rest.is_empty() => {
                    field.steps.extend(rest.split('/').map(|key| Step::Key(key.to_owned())));
                }
                (Some(field), "builtin:array", _) if rest.is_empty() => field.steps.push(Step::Elements(None)),
                (Some(field), "builtin:array_filter_by_key_value", Some((key, value))) => {
                    field.steps.push(Step::Elements(Some((key.to_owned(), value.to_owned()))));
                }
                _ => {
                    let steps = "`builtin:key/a/b`, `builtin:array` or `builtin:array_filter_by_key_value/k=v`";
                    return Err(start.error(format!("expected {steps}, found `{}`", excerpt(text))));
                }
            }
            if !self.cursor.eat("|") {
                self.cursor.expect(">")?;
                return field.ok_or_else(|| start.expected("a step"));
            }
        }
    }

    fn string(&mut self) -> Parsed {
        let start = self.cursor;
        let quote = self.cursor.take_char();
        let mut text = String::new();
        loop {
            match self.cursor.take_char() {
                None => return Err(start.error("this quote is never closed")),
                Some('\\') => match self.cursor.take_char() {
                    Some('n') => text.push('\n'),
                    Some('r') => text.push('\r'),
                    Some('t') => text.push('\t'),
                    Some(plain @ ('\\' | '\'' | '"')) => text.push(plain),
                    Some('u') if let Some((character, length)) = crate::json::unicode_escape(self.cursor.rest) => {
                        text.push(character);
                        self.cursor.take(length);
                    }
                    // Kept, so that a regex needs no doubled backslashes.
                    other => text.extend(['\\'].into_iter().chain(other)),
                },
                found if found == quote => return Ok(Expr::text(Some(text), true)),
                Some(character) => text.push(character),
            }
        }
    }
}
