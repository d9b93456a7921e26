//! What can go wrong: once, when an expression is compiled, or for one FlowFile.

/// An expression or pattern that is not valid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message} (at character {})", offset + 1)]
pub struct CompileError {
    pub message: String,
    /// The number of characters before the one at fault.
    pub offset: usize,
}

impl CompileError {
    /// Parsers count bytes; [`Self::within`] turns that into characters on the way out.
    pub(crate) fn at(byte: usize, message: impl Into<String>) -> Self {
        Self { message: message.into(), offset: byte }
    }

    pub(crate) fn within(self, text: &str) -> Self {
        Self { offset: text.char_indices().take_while(|(byte, _)| *byte < self.offset).count(), ..self }
    }
}

/// Why an expression or pattern failed on one input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct EvalError {
    pub message: String,
}

impl EvalError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into() }
    }
}

/// The start of `text`, short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A hint naming the candidate that `name` is probably a misspelling of, or nothing.
pub(crate) fn did_you_mean<'n>(name: &str, candidates: impl Iterator<Item = &'n str>) -> String {
    let name = excerpt(name).to_lowercase();
    let scored = candidates.map(|candidate| (strsim::damerau_levenshtein(&name, &candidate.to_lowercase()), candidate));
    let nearest = scored.min().filter(|(distance, _)| *distance <= 1 + name.len() / 4);
    nearest.map_or_else(String::new, |(_, candidate)| format!("; did you mean `{candidate}`?"))
}
