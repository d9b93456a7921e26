//! What a closure is given: the row to work on, and room for its results.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::marker::PhantomData;

use bumpalo::Bump;

use crate::limits;

/// Memory that is reused from row to row.
#[derive(Default)]
pub(crate) struct Scratch {
    pub arena: Bump,
    buffer: Cell<String>,
    failed: Cell<bool>,
    reason: RefCell<String>,
    pub reevaluations: Cell<usize>,
    pub reevaluation_depth: Cell<usize>,
}

impl Scratch {
    #[inline]
    pub fn clear(&mut self) {
        self.arena.reset();
        self.failed.set(false);
        self.reevaluations.set(0);
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failed.get()
    }

    pub fn take_reason(&self) -> String {
        self.reason.take()
    }
}

/// One evaluation. Its results live for `'r`, which the batch and the compiled expression, `'a`, outlive.
#[derive(Clone, Copy)]
pub(crate) struct Row<'r, 'a> {
    pub index: usize,
    /// The value that a subject with several values is at.
    pub item: Option<&'r str>,
    pub locals: &'r [Option<&'r str>],
    pub scratch: &'r Scratch,
    outlived_by: PhantomData<&'r &'a ()>,
}

impl<'r> Row<'r, '_> {
    #[inline]
    pub fn new(index: usize, locals: &'r [Option<&'r str>], scratch: &'r Scratch) -> Self {
        Self { index, item: None, locals, scratch, outlived_by: PhantomData }
    }

    #[inline]
    pub fn at(&self, item: Option<&'r str>) -> Self {
        Self { item, ..*self }
    }

    /// Fails the evaluation, unless it has failed already.
    #[cold]
    #[inline(never)]
    pub fn fail<T>(&self, reason: impl Display) -> Option<T> {
        if !self.scratch.failed.replace(true) {
            self.scratch.reason.replace(reason.to_string());
        }
        None
    }

    #[inline]
    pub fn check<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        result.map_or_else(|reason| self.fail(reason), Some)
    }

    /// Fails if an argument that the function cannot do without is null.
    #[inline]
    pub fn require<T>(&self, value: Option<T>, role: &str) -> Option<T> {
        value.or_else(|| self.fail(format_args!("{role} has no value")))
    }

    /// Fails unless a text may have this size.
    #[inline]
    pub fn allow_size(&self, bytes: usize) -> Option<()> {
        if bytes > limits::TEXT_BYTES {
            return self.fail(format_args!("a result would be over the limit of {} MiB", limits::TEXT_BYTES >> 20));
        }
        Some(())
    }

    /// Fails unless a text of this size may be made in the arena.
    #[inline]
    pub fn allow(&self, bytes: usize) -> Option<()> {
        self.allow_size(bytes)?;
        if self.scratch.arena.allocated_bytes() > limits::EVALUATION_BYTES {
            return self.fail(format_args!("it needs over {} MiB of memory", limits::EVALUATION_BYTES >> 20));
        }
        Some(())
    }

    #[inline]
    pub fn keep(&self, text: &str) -> Option<&'r str> {
        self.allow(text.len())?;
        Some(self.scratch.arena.alloc_str(text))
    }

    /// The text that `fill` writes, or null if it returns `None`.
    #[inline]
    pub fn try_write(&self, fill: impl FnOnce(&mut String) -> Option<()>) -> Option<&'r str> {
        let mut buffer = self.scratch.buffer.take();
        buffer.clear();
        let text = fill(&mut buffer).and_then(|()| self.keep(&buffer));
        self.scratch.buffer.set(buffer);
        text
    }

    #[inline]
    pub fn write(&self, fill: impl FnOnce(&mut String)) -> Option<&'r str> {
        self.try_write(|out| {
            fill(out);
            Some(())
        })
    }

    #[inline]
    pub fn concat(&self, parts: &[&str]) -> Option<&'r str> {
        let bytes = parts.iter().map(|part| part.len()).sum();
        self.allow(bytes)?;
        let mut joined = bumpalo::collections::String::with_capacity_in(bytes, &self.scratch.arena);
        parts.iter().for_each(|part| joined.push_str(part));
        Some(joined.into_bump_str())
    }

    pub fn join<'p>(&self, parts: impl Iterator<Item = &'p str>, separator: &str) -> Option<&'r str> {
        self.try_write(|out| {
            for (index, part) in parts.enumerate() {
                out.push_str(if index > 0 { separator } else { "" });
                out.push_str(part);
                self.allow(out.len())?;
            }
            Some(())
        })
    }

    pub fn collect<T>(&self, items: impl Iterator<Item = T>) -> &'r [T] {
        bumpalo::collections::Vec::from_iter_in(items, &self.scratch.arena).into_bump_slice()
    }
}
