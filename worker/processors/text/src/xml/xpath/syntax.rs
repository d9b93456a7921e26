//! Parses an XPath.

use flumen_expression::CompileError;

use super::functions::{self, Function};
use crate::xml::tree::Kind;

/// Brackets inside brackets.
const NESTING: usize = 32;
/// Operators in all, each of which can deepen the expression.
const OPERATORS: usize = 200;

pub enum Expr {
    Text(String),
    Number(f64),
    Root,
    Context,
    Sequence(Vec<Expr>),
    Binary(Operator, Box<[Expr; 2]>),
    If(Box<[Expr; 3]>),
    Call(&'static Function, Vec<Expr>),
    Step(Axis, Test, Vec<Expr>),
    Filter(Box<Expr>, Vec<Expr>),
    /// Each part is evaluated for every item of the one before it.
    Path(Vec<Expr>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Join,
    Add,
    Subtract,
    Multiply,
    Divide,
    DivideWhole,
    Remainder,
    Union,
}

/// From the loosest to the tightest.
const LEVELS: &[&[(&str, Operator)]] = {
    use Operator::*;
    &[
        &[("or", Or)],
        &[("and", And)],
        &[("=", Equal), ("!=", Unequal), ("eq", Equal), ("ne", Unequal)],
        &[
            ("<=", AtMost),
            ("<", Less),
            (">=", AtLeast),
            (">", Greater),
            ("le", AtMost),
            ("lt", Less),
            ("ge", AtLeast),
            ("gt", Greater),
        ],
        &[("||", Join)],
        &[("+", Add), ("-", Subtract)],
        &[("*", Multiply), ("div", Divide), ("idiv", DivideWhole), ("mod", Remainder)],
        &[("|", Union), ("union", Union)],
    ]
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Axis {
    Child,
    Attribute,
    Itself,
    Descendant,
    DescendantOrSelf,
    Following,
    FollowingSibling,
    Parent,
    Ancestor,
    AncestorOrSelf,
    Preceding,
    PrecedingSibling,
}

const AXES: &[(&str, Axis)] = &[
    ("child", Axis::Child),
    ("attribute", Axis::Attribute),
    ("self", Axis::Itself),
    ("descendant", Axis::Descendant),
    ("descendant-or-self", Axis::DescendantOrSelf),
    ("following", Axis::Following),
    ("following-sibling", Axis::FollowingSibling),
    ("parent", Axis::Parent),
    ("ancestor", Axis::Ancestor),
    ("ancestor-or-self", Axis::AncestorOrSelf),
    ("preceding", Axis::Preceding),
    ("preceding-sibling", Axis::PrecedingSibling),
];

pub enum Test {
    Any,
    Kind(Kind),
    Instruction(String),
    /// `*`
    AnyName,
    /// `name`, which is in no namespace.
    Plain(String),
    /// `*:name`
    Local(String),
    /// `prefix:name`, as the document writes it.
    Prefixed(String),
    /// `prefix:*`, with its colon.
    Prefix(String),
}

type Parsed<T = Expr> = Result<T, CompileError>;

pub fn parse(text: &str) -> Parsed {
    let mut parser = Parser { text, rest: text, depth: 0, operators: 0 };
    let expr = parser.sequence()?;
    if parser.skip_space().is_empty() { Ok(expr) } else { parser.fail("expected an operator or the end") }
}

struct Parser<'t> {
    text: &'t str,
    rest: &'t str,
    depth: usize,
    operators: usize,
}

fn starts_name(character: char) -> bool {
    character.is_alphabetic() || character == '_'
}

fn continues_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-' | '.')
}

impl<'t> Parser<'t> {
    fn fail<T>(&self, message: impl Into<String>) -> Parsed<T> {
        Err(CompileError {
            message: message.into(),
            offset: self.text[..self.text.len() - self.rest.len()].chars().count(),
        })
    }

    fn skip_space(&mut self) -> &'t str {
        self.rest = self.rest.trim_start();
        self.rest
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_whole = |rest: &&str| match token {
            "|" => !rest.starts_with('|'),
            _ => !(token.starts_with(starts_name) && rest.starts_with(continues_name)),
        };
        self.skip_space().strip_prefix(token).filter(is_whole).inspect(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { self.fail(format!("expected `{token}`")) }
    }

    fn take(&mut self, wanted: impl Fn(char) -> bool) -> &'t str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|next| !wanted(next)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn name(&mut self) -> Parsed<&'t str> {
        if self.rest.starts_with(starts_name) { Ok(self.take(continues_name)) } else { self.fail("expected a name") }
    }

    fn sequence(&mut self) -> Parsed {
        let mut items = self.list()?;
        Ok(if items.len() == 1 { items.remove(0) } else { Expr::Sequence(items) })
    }

    fn list(&mut self) -> Parsed<Vec<Expr>> {
        let mut items = vec![self.single()?];
        while self.eat(",") {
            items.push(self.single()?);
        }
        Ok(items)
    }

    /// What follows `(`.
    fn arguments(&mut self) -> Parsed<Vec<Expr>> {
        if self.eat(")") {
            return Ok(Vec::new());
        }
        let arguments = self.list()?;
        self.expect(")").map(|()| arguments)
    }

    fn single(&mut self) -> Parsed {
        self.depth += 1;
        if self.depth > NESTING {
            return self.fail(format!("the XPath is nested more than {NESTING} deep"));
        }
        let start = self.rest;
        let expr = if self.eat("if") && self.eat("(") {
            let condition = self.sequence()?;
            self.expect(")").and_then(|()| self.expect("then"))?;
            let chosen = self.single()?;
            self.expect("else")?;
            Expr::If(Box::new([condition, chosen, self.single()?]))
        } else {
            self.rest = start;
            self.binary(0)?
        };
        self.depth -= 1;
        Ok(expr)
    }

    fn combine(&mut self, operator: Operator, left: Expr, right: Expr) -> Parsed {
        self.operators += 1;
        if self.operators > OPERATORS {
            return self.fail(format!("the XPath has more than {OPERATORS} operators"));
        }
        Ok(Expr::Binary(operator, Box::new([left, right])))
    }

    /// An operand, and the operators after it of this level or a tighter one.
    fn binary(&mut self, loosest: usize) -> Parsed {
        let mut is_negative = false;
        while self.eat("-") {
            is_negative = !is_negative;
        }
        let mut left = self.path()?;
        if is_negative {
            left = self.combine(Operator::Subtract, Expr::Number(0.0), left)?;
        }
        let operators =
            || (loosest..LEVELS.len()).flat_map(|level| LEVELS[level].iter().map(move |entry| (level, entry)));
        while let Some((level, (_, operator))) = operators().find(|(_, (token, _))| self.eat(token)) {
            let right = self.binary(level + 1)?;
            left = self.combine(*operator, left, right)?;
        }
        Ok(left)
    }

    fn path(&mut self) -> Parsed {
        let mut parts = vec![if self.skip_space().starts_with('/') { Expr::Root } else { self.step()? }];
        loop {
            if self.eat("//") {
                match self.step()? {
                    Expr::Step(Axis::Child, test, predicates) if predicates.is_empty() => {
                        parts.push(Expr::Step(Axis::Descendant, test, predicates));
                    }
                    step => parts.extend([Expr::Step(Axis::DescendantOrSelf, Test::Any, Vec::new()), step]),
                }
            } else if !self.eat("/") {
                break;
            } else if matches!(parts[..], [Expr::Root])
                && !self.skip_space().starts_with(|next| starts_name(next) || "*@.(".contains(next))
            {
                return Ok(Expr::Root);
            } else {
                parts.push(self.step()?);
            }
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Expr::Path(parts) })
    }

    fn predicates(&mut self) -> Parsed<Vec<Expr>> {
        let mut predicates = Vec::new();
        while self.eat("[") {
            predicates.push(self.sequence()?);
            self.expect("]")?;
        }
        Ok(predicates)
    }

    fn step(&mut self) -> Parsed {
        if let Some(primary) = self.primary()? {
            let predicates = self.predicates()?;
            return Ok(if predicates.is_empty() { primary } else { Expr::Filter(Box::new(primary), predicates) });
        }
        if self.eat("..") {
            return Ok(Expr::Step(Axis::Parent, Test::Any, self.predicates()?));
        }
        let start = self.rest;
        let word = self.take(continues_name);
        let axis = if self.eat("::") {
            let Some((_, axis)) = AXES.iter().find(|(name, _)| *name == word) else {
                self.rest = start;
                return self.fail(format!("there is no axis `{word}`"));
            };
            *axis
        } else {
            self.rest = start;
            if self.eat("@") { Axis::Attribute } else { Axis::Child }
        };
        Ok(Expr::Step(axis, self.test()?, self.predicates()?))
    }

    fn literal(&mut self) -> Parsed<Option<String>> {
        let Some(quote) = self.skip_space().chars().next().filter(|quote| matches!(quote, '"' | '\'')) else {
            return Ok(None);
        };
        let mut parts = Vec::new();
        // A doubled quote stands for itself.
        while let Some(inside) = self.rest.strip_prefix(quote) {
            let Some((part, rest)) = inside.split_once(quote) else { return self.fail("the quote is never closed") };
            parts.push(part);
            self.rest = rest;
        }
        Ok(Some(parts.join(&quote.to_string())))
    }

    fn primary(&mut self) -> Parsed<Option<Expr>> {
        if let Some(text) = self.literal()? {
            return Ok(Some(Expr::Text(text)));
        }
        let start = self.rest;
        if start.strip_prefix('.').unwrap_or(start).starts_with(|next: char| next.is_ascii_digit()) {
            let number = self.take(|next| next.is_ascii_digit() || next == '.').parse();
            return number.map(|number| Some(Expr::Number(number))).or_else(|_| self.fail("expected a number"));
        }
        if !start.starts_with("..") && self.eat(".") {
            return Ok(Some(Expr::Context));
        }
        if self.eat("(") {
            return Ok(Some(Expr::Sequence(self.arguments()?)));
        }
        self.rest = start.strip_prefix("fn:").unwrap_or(start);
        let name = self.take(continues_name);
        if !self.eat("(") || matches!(name, "node" | "text" | "comment" | "processing-instruction") {
            self.rest = start;
            return Ok(None);
        }
        let arguments = self.arguments()?;
        match functions::named(name) {
            Some(function) if function.arguments.contains(&arguments.len()) => {
                Ok(Some(Expr::Call(function, arguments)))
            }
            found => {
                self.rest = start;
                let count = arguments.len();
                self.fail(found.map_or(format!("there is no function `{name}`"), |_| {
                    format!("`{name}` does not take {count} arguments")
                }))
            }
        }
    }

    fn test(&mut self) -> Parsed<Test> {
        if self.eat("*:") {
            return Ok(Test::Local(self.name()?.to_owned()));
        }
        if self.eat("*") {
            return Ok(Test::AnyName);
        }
        let name = self.name()?;
        if let Some(rest) = self.rest.strip_prefix(':') {
            self.rest = rest;
            return Ok(if self.eat("*") {
                Test::Prefix(format!("{name}:"))
            } else {
                Test::Prefixed(format!("{name}:{}", self.name()?))
            });
        }
        if !self.eat("(") {
            return Ok(Test::Plain(name.to_owned()));
        }
        let test = match name {
            "node" => Test::Any,
            "text" => Test::Kind(Kind::Text),
            "comment" => Test::Kind(Kind::Comment),
            "processing-instruction" => self.literal()?.map_or(Test::Kind(Kind::Instruction), Test::Instruction),
            _ => return self.fail(format!("`{name}()` is no kind of node")),
        };
        self.expect(")").map(|()| test)
    }
}
