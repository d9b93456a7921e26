//! A flow's parameters, and `#{name}` references to them.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use crate::CompileError;
use crate::error::{did_you_mean, excerpt};
use crate::syntax::template::{expression_ranges, quote_end};

#[derive(Clone, Default)]
pub struct Parameters {
    values: BTreeMap<String, Parameter>,
    undefined_is_null: bool,
}

#[derive(Clone)]
pub(crate) struct Parameter {
    pub value: String,
    pub sensitive: bool,
}

impl Parameters {
    /// For trying an expression outside any flow: a parameter that is not defined has no value, as in NiFi's bare
    /// evaluator. By default it is an error, as in NiFi's validation.
    pub fn undefined_as_null(self) -> Self {
        Self { undefined_is_null: true, ..self }
    }

    pub fn insert(&mut self, name: impl Into<String>, value: impl Into<String>, sensitive: bool) {
        self.values.insert(name.into(), Parameter { value: value.into(), sensitive });
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(|parameter| parameter.value.as_str())
    }

    pub fn is_sensitive(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(|parameter| parameter.sensitive)
    }

    /// Fills in the references of a property that takes no expressions.
    pub fn substitute(&self, text: &str) -> Result<String, CompileError> {
        self.fill(text, 0, &mut false).map_err(|error| error.within(text))
    }

    /// The names that `text` refers to, each once, in order. Quoted text inside `${…}` refers to none.
    pub fn references(text: &str) -> Vec<String> {
        let mut quoted: Vec<Range<usize>> = Vec::new();
        for range in expression_ranges(text, false) {
            let mut at = range.start;
            while let Some(start) = text[at..range.end].find(['\'', '"']).map(|found| at + found) {
                at = quote_end(text.as_bytes(), start).map_or(range.end, |end| range.end.min(end + 1));
                quoted.push(start..at);
            }
        }
        let mut names = indexmap::IndexSet::new();
        for mention in mentions(text) {
            let nearest = quoted.get(quoted.partition_point(|range| range.end <= mention.range.start));
            if mention.hashes % 2 == 1 && !nearest.is_some_and(|range| range.contains(&mention.range.start)) {
                names.insert(mention.name);
            }
        }
        names.into_iter().map(str::to_owned).collect()
    }

    pub(crate) fn find(&self, name: &str, at: usize) -> Result<Option<&Parameter>, CompileError> {
        let found = self.values.get(name);
        if found.is_none() && !self.undefined_is_null {
            let hint = did_you_mean(name, self.values.keys().map(String::as_str));
            return Err(CompileError::at(at, format!("the parameter `{}` is not defined{hint}", excerpt(name))));
        }
        Ok(found)
    }

    /// Substitutes in text that starts at byte `base` of a property, noting whether a secret went into it.
    pub(crate) fn fill(&self, text: &str, base: usize, sensitive: &mut bool) -> Result<String, CompileError> {
        let mut filled = String::with_capacity(text.len());
        let mut done = 0;
        for Mention { range, hashes, name } in mentions(text) {
            filled.push_str(&text[done..range.start + hashes / 2]);
            if hashes % 2 == 0 {
                filled.push_str(&text[range.start + hashes..range.end]);
            } else if let Some(parameter) = self.find(name, base + range.start + hashes - 1)? {
                filled.push_str(&parameter.value);
                *sensitive |= parameter.sensitive;
            }
            done = range.end;
        }
        Ok(filled + &text[done..])
    }

    /// The value of the parameter, if `text` is one reference to a plain parameter and nothing else.
    pub(crate) fn whole_value(&self, text: &str) -> Option<&str> {
        let only = mentions(text).next().filter(|mention| mention.hashes == 1 && mention.range == (0..text.len()))?;
        self.get(only.name).filter(|_| !self.is_sensitive(only.name))
    }
}

impl fmt::Debug for Parameters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
    }
}

/// A run of `#` and a name in braces. Each pair of `#` stands for one, and an odd one makes it a reference.
struct Mention<'t> {
    range: Range<usize>,
    hashes: usize,
    name: &'t str,
}

fn mentions(text: &str) -> impl Iterator<Item = Mention<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let brace = at + text[at..].find("#{")? + 1;
            let start = at + text[at..brace].trim_end_matches('#').len();
            at = brace + text[brace..].find('}')? + 1;
            let name = unquote(&text[brace + 1..at - 1]);
            if !name.contains('\'') {
                return Some(Mention { range: start..at, hashes: brace - start, name });
            }
        }
    })
}

pub(crate) fn unquote(name: &str) -> &str {
    ['\'', '"'].iter().find_map(|&quote| name.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(name)
}
