//! Java's regular expressions.
//!
//! A pattern is translated for the linear-time engine of the `regex` crate where possible. Look-around, back-references
//! and atomic groups need `fancy-regex`, which backtracks up to a limit.

mod class;
mod replacement;
mod translate;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Input, meta};
use smallvec::SmallVec;

pub use replacement::Replacement;
use translate::{Target, Translation, translate};

use crate::error::excerpt;
use crate::{CompileError, EvalError, limits};

#[derive(Clone)]
pub struct JavaRegex(Arc<Compiled>);

struct Compiled {
    pattern: String,
    flags: String,
    /// For finding a match in text that does not end with a line break.
    plain: Engine,
    /// The other [`Target`]s, built when first needed.
    others: [OnceLock<Result<Engine, String>>; 3],
}

struct Engine {
    translation: Translation,
    matcher: Matcher,
}

enum Matcher {
    Linear(meta::Regex),
    /// The limit is fixed when a regex is built, so there is one for each size of text, by powers of four.
    Backtracking(Box<[OnceLock<Result<fancy_regex::Regex, String>>; 10]>),
}

type Slots = SmallVec<[Option<NonMaxUsize>; 16]>;

impl Engine {
    fn new(pattern: &str, flags: &str, target: Target) -> Result<Self, CompileError> {
        let translation = translate(pattern, flags, target)?;
        let matcher = if translation.backtracks {
            Matcher::Backtracking(Box::default())
        } else {
            let config = meta::Config::new().nfa_size_limit(Some(limits::REGEX_BYTES));
            Matcher::Linear(meta::Builder::new().configure(config).build(&translation.pattern).map_err(|error| {
                CompileError::at(
                    0,
                    match error.syntax_error() {
                        Some(error) => error.to_string().rsplit("error: ").next().unwrap_or_default().to_owned(),
                        None => format!("it compiles to over {} MiB", limits::REGEX_BYTES >> 20),
                    },
                )
            })?)
        };
        let engine = Self { translation, matcher };
        engine.backtracker(0).transpose().map_err(|reason| CompileError::at(0, reason))?;
        Ok(engine)
    }

    fn backtracker(&self, text_bytes: usize) -> Option<Result<&fancy_regex::Regex, String>> {
        let Matcher::Backtracking(sizes) = &self.matcher else { return None };
        let limit = |size: usize| limits::REGEX_BACKTRACKS << (2 * size);
        let size = (0..sizes.len() - 1).take_while(|&size| limit(size) < text_bytes * limits::STEPS_PER_UNIT).count();
        let built = sizes[size].get_or_init(|| {
            let mut builder = fancy_regex::RegexBuilder::new(&self.translation.pattern);
            builder.backtrack_limit(limit(size)).delegate_size_limit(limits::REGEX_BYTES);
            builder.build().map_err(|error| error.to_string())
        });
        Some(built.as_ref().map_err(String::clone))
    }

    /// Finds the first match from `start` on, and fills as many of its slots as there are.
    #[inline]
    fn find(&self, text: &str, start: usize, slots: &mut [Option<NonMaxUsize>]) -> Result<bool, String> {
        match &self.matcher {
            Matcher::Linear(regex) if slots.is_empty() => Ok(regex.is_match(Input::new(text).range(start..))),
            Matcher::Linear(regex) => Ok(regex.search_slots(&Input::new(text).range(start..), slots).is_some()),
            Matcher::Backtracking(_) => self.backtrack(text, start, slots),
        }
    }

    fn backtrack(&self, text: &str, start: usize, slots: &mut [Option<NonMaxUsize>]) -> Result<bool, String> {
        let regex = self.backtracker(text.len()).expect("the engine backtracks")?;
        let captures = regex.captures_from_pos(text, start).map_err(|_| "it backtracks too much on this text")?;
        for (group, pair) in slots.chunks_mut(2).enumerate() {
            let found = captures.as_ref().and_then(|captures| captures.get(group));
            pair[0] = found.and_then(|found| NonMaxUsize::new(found.start()));
            pair[1] = found.and_then(|found| NonMaxUsize::new(found.end()));
        }
        Ok(captures.is_some())
    }
}

impl JavaRegex {
    pub fn new(pattern: &str) -> Result<Self, CompileError> {
        Self::with_flags(pattern, "")
    }

    /// `flags` are the letters of Java's inline flags: `i`, `d`, `m`, `s`, `u`, `x` and `U`.
    pub fn with_flags(pattern: &str, flags: &str) -> Result<Self, CompileError> {
        let plain = Engine::new(pattern, flags, Target::default()).map_err(|error| error.within(pattern))?;
        Ok(Self(Arc::new(Compiled { pattern: pattern.into(), flags: flags.into(), plain, others: Default::default() })))
    }

    /// A pattern that matches exactly `text`.
    pub fn quote(text: &str) -> String {
        format!(r"\Q{}\E", text.replace(r"\E", r"\E\\E\Q"))
    }

    pub fn as_str(&self) -> &str {
        &self.0.pattern
    }

    /// The number of capturing groups, without the whole match.
    pub fn group_count(&self) -> usize {
        self.0.plain.translation.groups.len() - 1
    }

    /// The named groups, with their numbers.
    pub fn group_names(&self) -> impl Iterator<Item = (&str, usize)> {
        self.0.plain.translation.names.iter().map(|(name, group)| (name.as_str(), *group))
    }

    #[inline]
    fn engine(&self, text: &str, whole: bool) -> Result<&Engine, EvalError> {
        let Compiled { pattern, flags, plain, others } = &*self.0;
        let terminated = plain.translation.minds_last_line && (text.is_empty() || text.ends_with(['\n', '\r']));
        let Some(other) = (usize::from(whole) * 2 + usize::from(terminated)).checked_sub(1) else { return Ok(plain) };
        let build = || Engine::new(pattern, flags, Target { whole, terminated }).map_err(|error| error.message);
        others[other].get_or_init(build).as_ref().map_err(|reason| self.failure(reason))
    }

    #[cold]
    fn failure(&self, reason: &str) -> EvalError {
        EvalError::new(format!("the regex `{}` was stopped: {reason}", excerpt(self.as_str())))
    }

    /// Whether it matches all of `text`, as Java's `matches`.
    #[inline]
    pub fn matches(&self, text: &str) -> Result<bool, EvalError> {
        self.engine(text, true)?.find(text, 0, &mut []).map_err(|reason| self.failure(&reason))
    }

    /// Whether it matches anywhere in `text`, as Java's `find`.
    #[inline]
    pub fn find(&self, text: &str) -> Result<bool, EvalError> {
        match self.engine(text, false)? {
            engine if engine.translation.skips_end => Ok(self.search(text).next_match()?.is_some()),
            engine => engine.find(text, 0, &mut []).map_err(|reason| self.failure(&reason)),
        }
    }

    /// Goes through the matches in `text`.
    pub fn search<'s>(&'s self, text: &'s str) -> Search<'s> {
        Search { regex: self, text, whole: false, wants_groups: true, next: Some(0), slots: Slots::new() }
    }

    /// A search whose one match, if any, is all of `text`.
    pub fn search_whole<'s>(&'s self, text: &'s str) -> Search<'s> {
        Search { whole: true, ..self.search(text) }
    }

    /// Appends `text` with up to `most` matches replaced, and gives their number. It fails once the replacements
    /// take it past `limit_bytes`.
    pub fn replace(
        &self,
        text: &str,
        replacement: &Replacement,
        most: usize,
        limit_bytes: usize,
        out: &mut String,
    ) -> Result<usize, EvalError> {
        let mut search = Search { wants_groups: replacement.uses_groups(), ..self.search(text) };
        let (start, mut done, mut count) = (out.len(), 0, 0);
        while count < most
            && let Some(groups) = search.next_match()?
        {
            let range = groups.whole();
            out.push_str(&text[done..range.start]);
            replacement.expand_within(&groups, start.saturating_add(limit_bytes), out)?;
            (done, count) = (range.end, count + 1);
        }
        out.push_str(&text[done..]);
        Ok(count)
    }

    /// Gives `part` each piece between matches, as Java's `split`: empty pieces at the end are left out.
    pub fn split<'t>(&self, text: &'t str, mut part: impl FnMut(&'t str)) -> Result<(), EvalError> {
        let mut search = Search { wants_groups: false, ..self.search(text) };
        let (mut done, mut empties) = (0, 0);
        let mut piece = |piece: &'t str| match piece {
            "" if !text.is_empty() => empties += 1,
            _ => std::iter::repeat_n("", std::mem::take(&mut empties)).chain([piece]).for_each(&mut part),
        };
        while let Some(range) = search.next_match()?.map(|groups| groups.whole()) {
            if range.end > 0 {
                piece(&text[done..range.start]);
                done = range.end;
            }
        }
        piece(&text[done..]);
        Ok(())
    }
}

impl fmt::Debug for JavaRegex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// The matches of a regex in a text, one after the other.
pub struct Search<'s> {
    regex: &'s JavaRegex,
    text: &'s str,
    whole: bool,
    wants_groups: bool,
    next: Option<usize>,
    slots: Slots,
}

impl<'s> Search<'s> {
    pub fn next_match(&mut self) -> Result<Option<Groups<'_, 's>>, EvalError> {
        let Some(start) = self.next.take() else { return Ok(None) };
        let engine = self.regex.engine(self.text, self.whole)?;
        let translation = &engine.translation;
        let wants_groups = self.wants_groups || !translation.line_breaks.is_empty();
        self.slots.resize(2 * if wants_groups { translation.engine_groups } else { 1 }, None);
        if !engine.find(self.text, start, &mut self.slots).map_err(|reason| self.regex.failure(&reason))? {
            return Ok(None);
        }
        // A final `$` takes in the last line break, which is not part of the match.
        if let Some(end) = translation.line_breaks.iter().find_map(|group| self.slots[2 * group]) {
            self.slots.iter_mut().flatten().for_each(|slot| *slot = end.min(*slot));
        }
        let groups = Groups { text: self.text, translation, slots: &self.slots };
        let range = groups.whole();
        if translation.skips_end && range.start == self.text.len() {
            return Ok(None);
        }
        self.next = match range.is_empty() {
            _ if self.whole => None,
            true => self.text[range.end..].chars().next().map(|next| range.end + next.len_utf8()),
            false => Some(range.end),
        };
        Ok(Some(groups))
    }
}

/// One match. Group 0 is all of it.
pub struct Groups<'g, 't> {
    text: &'t str,
    translation: &'g Translation,
    slots: &'g [Option<NonMaxUsize>],
}

impl<'t> Groups<'_, 't> {
    pub fn whole(&self) -> Range<usize> {
        self.range(0).expect("a match has a place")
    }

    /// `None` if there is no such group, or it took no part in the match.
    pub fn range(&self, group: usize) -> Option<Range<usize>> {
        let pair = self.slots.get(2 * self.translation.groups.get(group)?..)?;
        Some((*pair.first()?)?.get()..(*pair.get(1)?)?.get())
    }

    pub fn get(&self, group: usize) -> Option<&'t str> {
        self.text.get(self.range(group)?)
    }
}
