//! Evaluation. Binding turns an [`Expr`] into typed closures over one batch's columns.
//!
//! Every closure returns an `Option`, whose `None` is null, so `?` passes null on as most of NiFi's functions do. A
//! failure is noted in the [`Row`] and returns `None` too; the first one noted is the result. New texts go to an arena
//! that is cleared for each row, so nothing is allocated once it has grown.

mod datum;
mod each;
mod field;
mod node;
mod output;
mod row;

pub(crate) use datum::Datum;
pub(crate) use each::{Each, Reduction, Source};
pub(crate) use field::{Field, Step};
pub(crate) use node::{Any, Flag, Node, Numeric, Text};
pub(crate) use output::Output;
pub(crate) use row::{Row, Scratch};

use flumen_model::Batch;

use crate::Scope;
use crate::functions::Arguments;
use crate::tree::{Constant, Expr, Form, Scalar};

pub(crate) fn bind<'a>(expr: &'a Expr, scope: &'a Scope<'a>) -> Node<'a> {
    match &expr.form {
        Form::Constant(constant) => Node::Constant(constant),
        Form::Prepared(prepared) => Node::Prepared(&**prepared),
        Form::Attribute(name) => Node::Text(scope.text(name)),
        Form::Variable(path) => scope.variable(path),
        Form::Field(field) => field.bind(scope),
        Form::Each(each) => each.bind(scope),
        Form::Item => Node::text(|row| row.item),
        Form::Call(function, arguments) => {
            // A plain loop keeps the stack small: this recurses once for each function in a chain.
            let mut nodes = Vec::with_capacity(arguments.len());
            for argument in arguments {
                nodes.push(bind(argument, scope));
            }
            (function.build)(&mut Arguments::new(nodes, scope))
        }
    }
}

/// The value of a call whose arguments are constant. One that fails is left to fail for each FlowFile, as in NiFi.
pub(crate) fn fold(call: &Expr) -> Option<Constant> {
    /// Larger results are made when needed, so that a short expression cannot pin much memory.
    const LARGEST_BYTES: usize = 64 << 10;
    let (batch, scratch) = (Batch::default(), Scratch::default());
    let scope = Scope::new(&batch);
    let row = Row::new(0, &[], &scratch);
    let datum = bind(call, &scope).into_any().get(&row);
    let value = match datum {
        None | Some(Datum::Text(_)) => Scalar::Text,
        Some(Datum::Boolean(boolean)) => Scalar::Boolean(boolean),
        Some(Datum::Number(number)) => Scalar::Number(number),
        Some(Datum::Date(moment)) => Scalar::Date(moment),
        Some(Datum::Instant(moment)) => Scalar::Instant(moment),
        Some(Datum::List(_) | Datum::Object(_)) => return None,
    };
    let text = datum.and_then(|datum| datum.text(&row));
    let is_usable = !scratch.has_failed() && text.is_none_or(|text| text.len() <= LARGEST_BYTES);
    is_usable.then(|| Constant { value, text: text.map(str::to_owned), literal: false })
}
