//! Writes a property's value straight into a column, without first putting it together in the arena.

use super::{Node, Numeric, Row, Text, bind};
use crate::Scope;
use crate::tree::{Expr, Form};

/// A short constant is copied as a whole block and then cut back, which is faster than a call to `memcpy`.
const BLOCK_BYTES: usize = 16;

pub(crate) struct Output<'a>(Vec<Part<'a>>);

enum Part<'a> {
    Block { padded: String, spare_bytes: usize },
    Text(Text<'a>),
    Number(Numeric<'a>),
}

impl<'a> Output<'a> {
    pub fn bind(expr: &'a Expr, scope: &'a Scope<'a>) -> Self {
        let parts = match &expr.form {
            Form::Call(function, parts) if function.name == "concat" => parts,
            _ => std::slice::from_ref(expr),
        };
        Self(parts.iter().map(|part| Part::new(bind(part, scope))).collect())
    }

    #[inline(always)]
    pub fn write(&self, row: &Row<'_, 'a>, out: &mut String) {
        let start = out.len();
        for part in &self.0 {
            match part {
                Part::Block { padded, spare_bytes } => {
                    out.push_str(&padded[..BLOCK_BYTES]);
                    out.truncate(out.len() - spare_bytes);
                }
                Part::Text(text) => out.push_str(text.get(row).unwrap_or("")),
                Part::Number(number) => number.get(row).into_iter().for_each(|number| number.write_to(out)),
            }
        }
        if self.0.len() > 1 {
            row.allow_size(out.len() - start);
        }
    }
}

impl<'a> Part<'a> {
    fn new(node: Node<'a>) -> Self {
        let text = match node {
            Node::Number(number) => return Self::Number(number),
            other => other.into_text(),
        };
        match text.as_fixed().and_then(|fixed| Some((fixed, BLOCK_BYTES.checked_sub(fixed.len())?))) {
            Some((fixed, spare_bytes)) => {
                Self::Block { padded: fixed.to_owned() + &" ".repeat(spare_bytes), spare_bytes }
            }
            None => Self::Text(text),
        }
    }
}
