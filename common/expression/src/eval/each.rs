//! Subjects with several values, such as `allAttributes('a', 'b')`: the rest of the chain runs on each value.

use super::{Datum, Node, Row, Text, bind};
use crate::tree::Expr;
use crate::{JavaRegex, Scope};

pub(crate) struct Each {
    pub source: Source,
    pub body: Expr,
    pub reduction: Reduction,
}

pub(crate) enum Source {
    Values(Vec<Expr>),
    /// The attributes whose names match.
    Matching(Vec<JavaRegex>),
    List(Expr),
}

pub(crate) enum Reduction {
    Any,
    All,
    Count,
    Join(Expr),
}

enum Items<'a> {
    Values(Vec<Text<'a>>),
    /// The columns of which each FlowFile has only some.
    Present(Result<Vec<Text<'a>>, crate::EvalError>),
    List(super::Any<'a>),
}

impl<'a> Items<'a> {
    /// Never empty: where there are no values, NiFi runs the chain once on null.
    fn get<'r>(&self, row: &Row<'r, 'a>) -> &'r [Option<&'r str>] {
        let items = match self {
            Self::Values(values) => row.collect(values.iter().map(|value| value.get(row))),
            Self::Present(columns) => {
                let columns = row.check(columns.as_ref()).into_iter().flatten();
                row.collect(columns.map(|column| column.get(row)).filter(Option::is_some))
            }
            Self::List(list) => {
                let items = list.get(row).and_then(|list| list.list(row)).unwrap_or_default();
                row.collect(items.iter().map(|item| item.and_then(|item| item.text(row))))
            }
        };
        if items.is_empty() { &[None] } else { items }
    }
}

impl Each {
    pub fn children(&self) -> impl Iterator<Item = &Expr> {
        let sources = match &self.source {
            Source::Values(values) => &values[..],
            Source::Matching(_) => &[],
            Source::List(list) => std::slice::from_ref(list),
        };
        let separator = if let Reduction::Join(separator) = &self.reduction { Some(separator) } else { None };
        sources.iter().chain([&self.body]).chain(separator)
    }

    pub(super) fn bind<'a>(&'a self, scope: &'a Scope<'a>) -> Node<'a> {
        let items = match &self.source {
            Source::Values(values) => {
                Items::Values(values.iter().map(|value| bind(value, scope).into_text()).collect())
            }
            Source::Matching(patterns) => Items::Present(matching(patterns, scope)),
            Source::List(list) => Items::List(bind(list, scope).into_any()),
        };
        let body = bind(&self.body, scope);
        match &self.reduction {
            Reduction::Any => {
                let body = body.into_flag();
                Node::test(move |row| Some(items.get(row).iter().any(|item| body.holds(&row.at(*item)))))
            }
            Reduction::All => {
                let body = body.into_flag();
                Node::test(move |row| Some(items.get(row).iter().all(|item| body.holds(&row.at(*item)))))
            }
            Reduction::Count => {
                let body = body.into_any();
                Node::whole(move |row| {
                    let results = items.get(row).iter().filter_map(|item| body.get(&row.at(*item)));
                    Some(results.filter(|result| !matches!(result, Datum::Boolean(false))).count() as i64)
                })
            }
            Reduction::Join(separator) => {
                let (body, separator) = (body.into_text(), bind(separator, scope).into_text());
                Node::text(move |row| {
                    let parts = row.collect(items.get(row).iter().map(|item| body.get(&row.at(*item)).unwrap_or("")));
                    row.join(parts.iter().copied(), separator.get(row).unwrap_or(""))
                })
            }
        }
    }
}

fn matching<'a>(patterns: &[JavaRegex], scope: &'a Scope<'a>) -> Result<Vec<Text<'a>>, crate::EvalError> {
    let mut columns = Vec::new();
    for pattern in patterns {
        for name in scope.names() {
            if pattern.matches(name)? {
                columns.push(scope.text(name));
            }
        }
    }
    Ok(columns)
}
