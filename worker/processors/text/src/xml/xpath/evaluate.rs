//! Evaluates an XPath on a tree, within a budget of steps.

use std::borrow::Cow;
use std::cell::Cell;
use std::iter::successors;

use flumen_processor::Error;

use super::syntax::{Axis, Expr, Operator, Test};
use crate::xml::tree::{Kind, Tree};

const STEPS: usize = 10_000_000;
const STEPS_PER_NODE: usize = 200;

#[derive(Clone, Debug)]
pub enum Item {
    Node(u32),
    Text(String),
    Number(f64),
    Boolean(bool),
}

impl Item {
    pub fn text<'a>(&'a self, tree: &'a Tree) -> Cow<'a, str> {
        match self {
            Self::Node(node) => tree.value(*node),
            Self::Text(text) => text.into(),
            Self::Boolean(value) => value.to_string().into(),
            Self::Number(number) if number.is_infinite() => if *number > 0.0 { "INF" } else { "-INF" }.into(),
            // Adding zero turns -0 into 0.
            Self::Number(number) => (number + 0.0).to_string().into(),
        }
    }

    pub fn node(&self) -> Option<u32> {
        if let Self::Node(node) = self { Some(*node) } else { None }
    }
}

pub fn truth(items: &[Item]) -> bool {
    match items {
        [] => false,
        [Item::Boolean(value)] => *value,
        [Item::Number(number)] => *number != 0.0 && !number.is_nan(),
        [Item::Text(text)] => !text.is_empty(),
        _ => true,
    }
}

/// The item that `.` means, and its place among those that are being gone through.
pub struct Focus {
    pub item: Item,
    pub position: usize,
    pub size: usize,
}

pub struct Evaluation<'t> {
    pub tree: &'t Tree,
    steps_left: Cell<usize>,
}

impl<'t> Evaluation<'t> {
    pub fn new(tree: &'t Tree) -> Self {
        Self { tree, steps_left: Cell::new(STEPS + STEPS_PER_NODE * tree.end(0) as usize) }
    }

    pub fn spend(&self, steps: usize) -> Result<(), Error> {
        let left = self.steps_left.get().checked_sub(steps);
        let refusal =
            || Error::failed(format!("the XPath takes more than {STEPS} steps and {STEPS_PER_NODE} for each node"));
        self.steps_left.set(left.ok_or_else(refusal)?);
        Ok(())
    }

    /// The first item as text.
    pub fn text<'a>(&'a self, items: &'a [Item]) -> Result<Cow<'a, str>, Error> {
        let Some(item) = items.first() else { return Ok("".into()) };
        let text = item.text(self.tree);
        self.spend(item.node().map_or(0, |node| (self.tree.end(node) - node) as usize) + text.len() / 16)?;
        Ok(text)
    }

    /// The first item as a number, which may be NaN.
    pub fn number(&self, items: &[Item]) -> Result<f64, Error> {
        Ok(match items.first() {
            Some(Item::Number(number)) => *number,
            Some(Item::Boolean(value)) => f64::from(*value),
            _ => self.text(items)?.trim().parse().ok().filter(|number: &f64| number.is_finite()).unwrap_or(f64::NAN),
        })
    }

    pub fn evaluate(&self, expr: &Expr, focus: &Focus) -> Result<Vec<Item>, Error> {
        self.spend(1)?;
        Ok(match expr {
            Expr::Text(text) => vec![Item::Text(text.clone())],
            Expr::Number(number) => vec![Item::Number(*number)],
            Expr::Root => vec![Item::Node(0)],
            Expr::Context => vec![focus.item.clone()],
            Expr::Sequence(parts) => self.evaluate_all(parts, focus)?.concat(),
            Expr::If(parts) => {
                self.evaluate(&parts[if truth(&self.evaluate(&parts[0], focus)?) { 1 } else { 2 }], focus)?
            }
            Expr::Call(function, arguments) => {
                let mut arguments = self.evaluate_all(arguments, focus)?;
                if arguments.is_empty() {
                    arguments.push(vec![focus.item.clone()]);
                }
                (function.call)(self, &arguments, focus)?
            }
            Expr::Binary(operator, operands) => self.binary(*operator, operands, focus)?,
            Expr::Filter(base, predicates) => self.filter(self.evaluate(base, focus)?, predicates)?,
            Expr::Step(axis, test, predicates) => {
                let node =
                    focus.item.node().ok_or_else(|| Error::failed("the XPath takes a step from what is not a node"))?;
                let mut items = self.filter(self.step(node, *axis, test, predicates.first())?, predicates)?;
                items.sort_by_key(Item::node);
                items
            }
            Expr::Path(parts) => {
                let mut items = self.evaluate(&parts[0], focus)?;
                for part in &parts[1..] {
                    let (size, mut next) = (items.len(), Vec::new());
                    for (item, position) in items.into_iter().zip(1..) {
                        next.extend(self.evaluate(part, &Focus { item, position, size })?);
                        if next.len() > 2 * self.tree.end(0) as usize {
                            next = in_document_order(next);
                        }
                    }
                    items = in_document_order(next);
                }
                items
            }
        })
    }

    fn evaluate_all(&self, exprs: &[Expr], focus: &Focus) -> Result<Vec<Vec<Item>>, Error> {
        exprs.iter().map(|expr| self.evaluate(expr, focus)).collect()
    }

    fn filter(&self, mut items: Vec<Item>, predicates: &[Expr]) -> Result<Vec<Item>, Error> {
        for predicate in predicates {
            let size = items.len();
            for (item, position) in std::mem::take(&mut items).into_iter().zip(1..) {
                let focus = Focus { item, position, size };
                let is_kept = match self.evaluate(predicate, &focus)?[..] {
                    [Item::Number(number)] => number == position as f64,
                    ref result => truth(result),
                };
                items.extend(is_kept.then_some(focus.item));
            }
        }
        Ok(items)
    }

    /// The nodes that pass the test, the nearest first. A first predicate that is a position ends the search there.
    fn step(&self, node: u32, axis: Axis, test: &Test, predicate: Option<&Expr>) -> Result<Vec<Item>, Error> {
        let tree = self.tree;
        let principal = if axis == Axis::Attribute { Kind::Attribute } else { Kind::Element };
        let passes = |other: u32| match test {
            _ if axis == Axis::Attribute && tree.kind(other) != Kind::Attribute => false,
            _ if axis != Axis::Attribute && other != node && tree.is_attached(other) => false,
            Test::Any => true,
            Test::Kind(kind) => tree.kind(other) == *kind,
            Test::Instruction(target) => tree.kind(other) == Kind::Instruction && tree.name(other) == target,
            _ if tree.kind(other) != principal => false,
            Test::AnyName => true,
            Test::Plain(name) => tree.name(other) == name && tree.namespace(other).is_empty(),
            Test::Local(name) => tree.local_name(other) == name,
            Test::Prefixed(name) => tree.name(other) == name,
            Test::Prefix(prefix) => tree.name(other).starts_with(prefix),
        };
        let wanted = if let Some(Expr::Number(position)) = predicate { *position as usize } else { usize::MAX };
        let collect = |candidates: &mut dyn Iterator<Item = u32>| {
            let mut seen = 0;
            let items =
                candidates.inspect(|_| seen += 1).filter(|&other| passes(other)).take(wanted).map(Item::Node).collect();
            self.spend(seen).map(|()| items)
        };
        let upwards = |from| successors(from, |&inner| tree.parent(inner));
        let parent = tree.parent(node).filter(|_| !tree.is_attached(node));
        let next = |&sibling: &u32| {
            Some(tree.end(sibling)).filter(|&next| parent.is_some_and(|parent| next < tree.end(parent)))
        };
        let previous =
            |&sibling: &u32| upwards(sibling.checked_sub(1)).take_while(|&other| Some(other) > parent).last();
        match axis {
            Axis::Child => collect(&mut tree.members(node)),
            Axis::Attribute => collect(&mut tree.members(node).take_while(|&member| tree.is_attached(member))),
            Axis::Itself => collect(&mut (node..=node)),
            Axis::Descendant => collect(&mut (node + 1..tree.end(node))),
            Axis::DescendantOrSelf => collect(&mut (node..tree.end(node))),
            Axis::Following => collect(&mut (tree.end(node)..tree.end(0))),
            Axis::FollowingSibling => collect(&mut successors(next(&node), next)),
            Axis::Parent => collect(&mut tree.parent(node).into_iter()),
            Axis::Ancestor => collect(&mut upwards(tree.parent(node))),
            Axis::AncestorOrSelf => collect(&mut upwards(Some(node))),
            Axis::Preceding => collect(&mut (0..node).rev().filter(|&other| tree.end(other) <= node)),
            Axis::PrecedingSibling => collect(&mut successors(parent.and(previous(&node)), previous)),
        }
    }

    fn binary(&self, operator: Operator, [left, right]: &[Expr; 2], focus: &Focus) -> Result<Vec<Item>, Error> {
        use Operator::*;
        let left = self.evaluate(left, focus)?;
        if matches!(operator, And | Or) {
            let decides = truth(&left) == (operator == Or);
            return Ok(vec![Item::Boolean(if decides {
                operator == Or
            } else {
                truth(&self.evaluate(right, focus)?)
            })]);
        }
        let right = self.evaluate(right, focus)?;
        let arithmetic: fn(f64, f64) -> f64 = match operator {
            Union => return Ok(in_document_order([left, right].concat())),
            Join => return Ok(vec![Item::Text((self.text(&left)? + self.text(&right)?).into_owned())]),
            Add => |a, b| a + b,
            Subtract => |a, b| a - b,
            Multiply => |a, b| a * b,
            Divide => |a, b| a / b,
            DivideWhole => |a, b| (a / b).trunc(),
            Remainder => |a, b| a % b,
            _ => return Ok(vec![Item::Boolean(self.compare(operator, &left, &right)?)]),
        };
        if left.is_empty() || right.is_empty() {
            return Ok(Vec::new());
        }
        Ok(vec![Item::Number(arithmetic(self.number(&left)?, self.number(&right)?))])
    }

    /// Whether any pair of items compares so.
    fn compare(&self, operator: Operator, left: &[Item], right: &[Item]) -> Result<bool, Error> {
        use std::cmp::Ordering::*;
        let is_equality = matches!(operator, Operator::Equal | Operator::Unequal);
        for (a, b) in left.chunks(1).flat_map(|a| right.chunks(1).map(move |b| (a, b))) {
            self.spend(1)?;
            let order = match (&a[0], &b[0]) {
                (Item::Number(_), _) | (_, Item::Number(_)) => self.number(a)?.partial_cmp(&self.number(b)?),
                // Text that is no number, such as a date, is ordered as text.
                _ if !is_equality && let Some(order) = self.number(a)?.partial_cmp(&self.number(b)?) => Some(order),
                _ => Some(self.text(a)?.cmp(&self.text(b)?)),
            };
            let holds = match operator {
                Operator::Equal => order == Some(Equal),
                Operator::Unequal => order != Some(Equal),
                Operator::Less => order == Some(Less),
                Operator::Greater => order == Some(Greater),
                Operator::AtMost => matches!(order, Some(Less | Equal)),
                _ => matches!(order, Some(Greater | Equal)),
            };
            if holds {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Sorts nodes and drops their repeats. Other items keep their order.
fn in_document_order(mut items: Vec<Item>) -> Vec<Item> {
    if items.iter().all(|item| item.node().is_some()) {
        items.sort_by_key(Item::node);
        items.dedup_by_key(|item| item.node());
    }
    items
}
