//! Everything that an expression can read. The process's environment is not part of it.

use std::collections::HashMap;
use std::sync::OnceLock;

use flumen_model::{Batch, Column};
use serde_json::{Map, Value};

use crate::Documents;
use crate::documents::{Origin, Reader, Shelf};
use crate::eval::{Datum, Node, Row, Text};
use crate::number::Number;
use crate::time::Moment;

/// A batch, and whatever a processor adds for its expressions to read.
///
/// A name is looked for among the locals, the variables, the values, and then the attributes.
pub struct Scope<'a> {
    batch: &'a Batch,
    locals: Vec<String>,
    variables: Vec<(String, Column)>,
    values: Option<&'a Map<String, Value>>,
    state: Option<&'a (dyn State + 'a)>,
    documents: &'a Documents,
    contents: Option<Vec<&'a [u8]>>,
    parsed: Shelf,
    now: OnceLock<Moment>,
}

/// A processor's state, as `getStateValue` reads it.
pub trait State: Sync {
    fn value(&self, key: &str) -> Option<&str>;
}

impl<S: std::hash::BuildHasher + Sync> State for HashMap<String, String, S> {
    fn value(&self, key: &str) -> Option<&str> {
        self.get(key).map(String::as_str)
    }
}

impl State for std::collections::BTreeMap<String, String> {
    fn value(&self, key: &str) -> Option<&str> {
        self.get(key).map(String::as_str)
    }
}

impl<'a> Scope<'a> {
    /// An empty batch stands for no FlowFile: row 0 can be evaluated, and has no attributes.
    pub fn new(batch: &'a Batch) -> Self {
        Self {
            batch,
            locals: Vec::new(),
            variables: Vec::new(),
            values: None,
            state: None,
            documents: Documents::USUAL,
            contents: None,
            parsed: Shelf::default(),
            now: OnceLock::new(),
        }
    }

    /// Adds a column that hides any attribute of that name.
    pub fn with_variable(mut self, name: impl Into<String>, column: Column) -> Self {
        self.variables.push((name.into(), column));
        self
    }

    /// Declares names whose values change within a row, such as a line or a regex group. They are given, in this
    /// order, to each call of [`Bound::text_with`](crate::Bound::text_with) or
    /// [`BoundCondition::test_with`](crate::BoundCondition::test_with).
    pub fn with_locals(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.locals = names.into_iter().map(Into::into).collect();
        self
    }

    /// Adds typed variables, which are read with dots: `result.exit_code`, or `${result.exit_code}` as text.
    pub fn with_values(self, values: &'a Map<String, Value>) -> Self {
        Self { values: Some(values), ..self }
    }

    pub fn with_state(self, state: &'a (dyn State + 'a)) -> Self {
        Self { state: Some(state), ..self }
    }

    pub fn with_documents(self, documents: &'a Documents) -> Self {
        Self { documents, ..self }
    }

    /// Gives each row's content, in order, for `readField`.
    pub fn with_contents(self, contents: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let contents: Vec<_> = contents.into_iter().collect();
        assert_eq!(contents.len(), self.batch.len(), "every FlowFile has content");
        Self { contents: Some(contents), ..self }
    }

    pub(crate) fn rows(&self) -> usize {
        self.batch.len()
    }

    /// The clock is read once, so a batch has one time.
    pub(crate) fn now(&self) -> Moment {
        *self.now.get_or_init(|| Moment::from_millis(flumen_model::now_ms()))
    }

    pub(crate) fn state(&self, key: &str) -> Option<&'a str> {
        self.state?.value(key)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let own = self.locals.iter().chain(self.variables.iter().map(|(name, _)| name)).map(String::as_str);
        let attributes = self.batch.columns().map(|(name, _)| &**name).chain((self.rows() > 0).then_some("uuid"));
        own.clone().chain(attributes.filter(move |name| !own.clone().any(|hiding| hiding == *name)))
    }

    /// What a name stands for.
    pub(crate) fn meaning(&self, name: &str) -> Meaning<'_> {
        if let Some(index) = self.locals.iter().position(|local| local == name) {
            return Meaning::Local(index);
        }
        if let Some((_, column)) = self.variables.iter().rfind(|(variable, _)| variable == name) {
            return Meaning::Column(column);
        }
        match name {
            _ if let Some(value) = self.value(name) => Meaning::Value(value),
            _ if self.batch.is_empty() => Meaning::Nothing,
            "fileSize" => Meaning::Size(self.batch),
            "entryDate" | "lineageStartDate" => Meaning::Birth(self.batch),
            _ => self.batch.column(name).map_or(Meaning::Nothing, Meaning::Column),
        }
    }

    fn value(&self, path: &str) -> Option<&'a Value> {
        let mut keys = path.split('.');
        let root = self.values?.get(keys.next()?)?;
        let child = |value: &'a Value, key: &str| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?));
        Some(keys.try_fold(root, child).unwrap_or(&Value::Null))
    }

    pub(crate) fn text(&'a self, name: &str) -> Text<'a> {
        match self.meaning(name) {
            Meaning::Nothing => Text::fixed(None),
            Meaning::Column(column) => Text::Column(column.values()),
            meaning => Text::computed(move |row| meaning.text(row)),
        }
    }

    pub(crate) fn variable(&'a self, path: &'a str) -> Node<'a> {
        match self.meaning(path) {
            Meaning::Value(value) => Node::any(move |row| Datum::from_value(value, row)),
            Meaning::Nothing => Node::any(move |row| row.fail(format_args!("there is no variable `{path}`"))),
            _ => Node::Text(self.text(path)),
        }
    }

    pub(crate) fn document(&'a self, name: &'a str) -> Reader<'a> {
        let origin = match self.documents.attribute(name) {
            Some(attribute) if self.batch.is_empty() => {
                Origin::Attribute(attribute, flumen_model::Values::constant(None))
            }
            Some(attribute) => Origin::Attribute(attribute, self.batch.values(attribute)),
            None => Origin::Content(self.contents.as_deref().filter(|contents| !contents.is_empty())),
        };
        self.parsed.reader(origin, self.rows().max(1))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Meaning<'a> {
    Nothing,
    Column(&'a Column),
    Local(usize),
    Value(&'a Value),
    Size(&'a Batch),
    Birth(&'a Batch),
}

impl<'a> Meaning<'a> {
    pub fn text<'r>(self, row: &Row<'r, 'a>) -> Option<&'r str> {
        let whole = |whole: i64| Datum::Number(Number::Whole(whole)).text(row);
        match self {
            Self::Nothing => None,
            Self::Column(column) => column.get(row.index),
            Self::Local(index) => *row.locals.get(index)?,
            Self::Value(value) => Datum::from_value(value, row)?.text(row),
            Self::Size(batch) => whole(batch.flowfile(row.index).size() as i64),
            Self::Birth(batch) => whole(batch.headers()[row.index].born_ms),
        }
    }
}
