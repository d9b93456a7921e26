//! Parses RecordPath.

use std::cmp::Ordering;

use flumen_expression::JavaRegex;

use super::functions::Function;

const MAX_DEPTH: usize = 64;
const MAX_STEPS: usize = 256;

pub enum Term {
    Text(String),
    Number(String),
    Path {
        is_absolute: bool,
        steps: Vec<Step>,
    },
    Call(Function, Vec<Term>, Option<JavaRegex>),
    /// True if the two compare in one of these ways.
    Compare(Box<[Term; 2]>, &'static [Ordering]),
}

pub enum Step {
    Child(String),
    Children,
    /// All of them, if there is no name.
    Descendants(Option<String>),
    Parent,
    /// `[*]`: an array's elements or a map's values.
    Entries,
    /// Inclusive ranges; negative numbers count from the end.
    Elements(Vec<(i64, i64)>),
    Keys(Vec<String>),
    Filter(Term),
}

pub fn parse(text: &str) -> Result<Term, String> {
    let mut parser = Parser { rest: text.trim(), depth: 0 };
    match parser.term()? {
        _ if !parser.rest.is_empty() => Err(parser.expected("the end")),
        Term::Text(_) | Term::Number(_) => Err("it must start with `/`, `.` or a function".to_owned()),
        term => Ok(term),
    }
}

struct Parser<'t> {
    rest: &'t str,
    depth: usize,
}

impl<'t> Parser<'t> {
    fn expected(&self, what: &str) -> String {
        match self.rest.trim_start() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{}`", rest.chars().take(20).collect::<String>()),
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn take(&mut self, len: usize) -> &'t str {
        let taken;
        (taken, self.rest) = self.rest.split_at(len);
        taken
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'t str {
        self.take(self.rest.find(|character| !wanted(character)).unwrap_or(self.rest.len()))
    }

    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start();
        self.rest.chars().next()
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn term(&mut self) -> Result<Term, String> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!("it is more than {MAX_DEPTH} levels deep"));
        }
        let left = self.operand()?;
        use Ordering::{Equal, Greater, Less};
        let operators: [(_, &[_]); 6] = [
            ("!=", &[Less, Greater]),
            ("<=", &[Less, Equal]),
            (">=", &[Greater, Equal]),
            ("=", &[Equal]),
            ("<", &[Less]),
            (">", &[Greater]),
        ];
        let term = match operators.into_iter().find(|(token, _)| self.eat(token)) {
            Some((_, orders)) => Term::Compare(Box::new([left, self.operand()?]), orders),
            None => left,
        };
        self.depth -= 1;
        Ok(term)
    }

    fn operand(&mut self) -> Result<Term, String> {
        match self.peek() {
            Some('\'' | '"') => self.quoted().map(Term::Text),
            Some('-' | '0'..='9') => {
                let text = self.take_while(|character| matches!(character, '-' | '.' | '0'..='9'));
                text.parse::<serde_json::Number>().map_err(|_| format!("`{text}` is not a number"))?;
                Ok(Term::Number(text.to_owned()))
            }
            Some('/' | '.') => self.path(),
            _ => self.call(),
        }
    }

    fn call(&mut self) -> Result<Term, String> {
        let start = self.rest;
        let name = self.take_while(char::is_alphanumeric);
        if name.is_empty() || !self.eat("(") {
            self.rest = start;
            return Err(self.expected("`/`, `.`, a function or text in quotes"));
        }
        let arguments = if self.peek() == Some(')') { Vec::new() } else { self.list(Self::term)? };
        self.require(")")?;
        let function = Function::find(name, arguments.len())?;
        let pattern = match arguments.get(1) {
            _ if !function.takes_pattern() => None,
            Some(Term::Text(pattern)) => Some(JavaRegex::new(pattern).map_err(|error| error.to_string())?),
            _ => return Err(format!("the pattern of `{name}` must be text in quotes")),
        };
        Ok(Term::Call(function, arguments, pattern))
    }

    fn quoted(&mut self) -> Result<String, String> {
        let Some(quote @ ('\'' | '"')) = self.peek() else { return Err(self.expected("text in quotes")) };
        let (mut text, mut characters) = (String::new(), self.rest[1..].chars());
        let unclosed = || "a quote is never closed".to_owned();
        loop {
            match characters.next().ok_or_else(unclosed)? {
                '\\' => match characters.next().ok_or_else(unclosed)? {
                    'n' => text.push('\n'),
                    'r' => text.push('\r'),
                    't' => text.push('\t'),
                    plain @ ('\\' | '\'' | '"') => text.push(plain),
                    other => text.extend(['\\', other]),
                },
                character if character == quote => break,
                character => text.push(character),
            }
        }
        self.rest = characters.as_str();
        Ok(text)
    }

    fn name(&mut self) -> Result<String, String> {
        if self.rest.starts_with(['\'', '"']) {
            return self.quoted();
        }
        match self.take_while(|character| !character.is_whitespace() && !"/[](),=!<>*'\"".contains(character)) {
            "" => Err(self.expected("a field's name")),
            name => Ok(name.to_owned()),
        }
    }

    fn path(&mut self) -> Result<Term, String> {
        let (is_absolute, mut steps) = (self.rest.starts_with('/'), Vec::new());
        if self.eat("..") {
            steps.push(Step::Parent);
        } else {
            self.eat(".");
        }
        while steps.len() <= MAX_STEPS {
            let step = if self.eat("[") {
                let step = self.brackets()?;
                self.require("]")?;
                step
            } else if self.eat("//") {
                Step::Descendants(if self.eat("*") { None } else { Some(self.name()?) })
            } else if !self.eat("/") {
                return Ok(Term::Path { is_absolute, steps });
            } else if self.eat("*") {
                Step::Children
            } else if self.eat("..") {
                Step::Parent
            } else if self.eat(".") || steps.is_empty() && matches!(self.peek(), None | Some('[' | ',' | ')')) {
                continue;
            } else {
                Step::Child(self.name()?)
            };
            steps.push(step);
        }
        Err(format!("it has more than {MAX_STEPS} steps"))
    }

    fn index(&mut self) -> Result<i64, String> {
        let sign = if self.eat("-") { -1 } else { 1 };
        self.peek();
        let digits = self.take_while(|character| character.is_ascii_digit());
        digits.parse::<i64>().map(|index| sign * index).map_err(|_| self.expected("an index"))
    }

    fn brackets(&mut self) -> Result<Step, String> {
        match self.peek() {
            _ if self.eat("*") => Ok(Step::Entries),
            Some('\'' | '"') => self.list(Self::quoted).map(Step::Keys),
            Some('-' | '0'..='9') => self
                .list(|parser| {
                    let first = parser.index()?;
                    Ok((first, if parser.eat("..") { parser.index()? } else { first }))
                })
                .map(Step::Elements),
            _ => match self.term()? {
                Term::Call(function, ..) if !function.is_test() => Err(self.expected("a comparison")),
                test @ (Term::Compare(..) | Term::Call(..)) => Ok(Step::Filter(test)),
                _ => Err(self.expected("a comparison")),
            },
        }
    }
}
