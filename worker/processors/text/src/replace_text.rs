//! ReplaceText.

use flumen_expression::{JavaRegex, Scope};
use flumen_model::{Batch, Content, ContentRef, FlowFile};
use flumen_processor::*;

use crate::pattern::{self, BoundPattern, BoundPieces, Pattern, Pieces};
use crate::replacement::{self, BoundReplacement};
use crate::scan::{Scanner, UTF8_MARK};
use crate::spool::Spool;
use crate::wide;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "ReplaceText",
    summary: "Rewrites text, line by line or as a whole.",
    details: r"Line by line, content of any size is streamed (in UTF-16, up to 128 MB), and regexes see each line with its ending. One line, or the whole text, can grow to 256 MB.

With a regex, `$1` in the replacement is a group, `$0` is the match and `\$` is a dollar; an expression reads a group as `${'$1'}`. What an expression gives is always plain text, in the regex and in the replacement. The regex `.*` means all of the text, once.

Differences from NiFi:

- Backslashes and dollars that come from attributes stay as they are, and a lone `$` in the replacement does not disable its groups.
- Content that is not valid in its character set goes to `failure`, where NiFi replaces the odd bytes.
- A byte-order mark stays at the start, and is not part of the text.
- `Substitute Variables` does not substitute again inside a value.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[],
    build,
};

relationships! {
    SUCCESS = "success": "FlowFiles that were rewritten, or in which nothing was found.";
    FAILURE = "failure": "FlowFiles that are too large or not text, or on which an expression or regex fails.";
}

choices! {
    enum Strategy {
        /// Puts the replacement before the text.
        Prepend = "Prepend",
        /// Puts the replacement after the text, before a line's ending.
        Append = "Append",
        /// Puts `Text to Prepend` and `Text to Append` around the text.
        Surround = "Surround",
        /// Replaces each match of a regex.
        Regex = "Regex Replace",
        /// Replaces each occurrence of plain text.
        Literal = "Literal Replace",
        /// Replaces all of the text, but not a line's ending.
        Always = "Always Replace",
        /// Replaces `${name}` in the text with that attribute, or `${name:-default}` with a default if it is absent.
        Variables = "Substitute Variables",
    }
}

choices! {
    enum Unit {
        Line = "Line-by-Line",
        Whole = "Entire text",
    }
}

choices! {
    enum Lines {
        All = "All",
        First = "First-Line",
        Last = "Last-Line",
        ExceptFirst = "Except-First-Line",
        ExceptLast = "Except-Last-Line",
    }
}

properties! {
    struct Settings {
        /// What to do with the text.
        "Replacement Strategy" strategy: Strategy = "Regex Replace",
        /// The regex or text to look for.
        "Search Value" search: Pieces = "(?s)(^.*$)",
        /// The new text.
        "Replacement Value" replacement: Pieces = "$1",
        /// For `Surround`: what goes before.
        "Text to Prepend" before: Option<Pieces>,
        /// For `Surround`: what goes after.
        "Text to Append" after: Option<Pieces>,
        /// The content's character set.
        "Character Set" charset: Charset = "UTF-8",
        /// The longest line, or the largest whole text to search; up to 128 MB.
        "Maximum Buffer Size" max_size: DataSize = "1 MB",
        /// Whether the text is each line or all of the content.
        "Evaluation Mode" unit: Unit = "Line-by-Line",
        /// Which lines are rewritten.
        "Line-by-Line Evaluation Mode" lines: Lines = "All",
    }
}

enum Edit {
    Frame { before: Pieces, keeps_text: bool, after: Pieces },
    Regex { search: Pattern, replacement: Pieces },
    Literal { search: Pieces, replacement: Pieces },
    Variables,
}

struct ReplaceText {
    edit: Edit,
    charset: Charset,
    max_size: DataSize,
    /// `None` for the whole text.
    lines: Option<Lines>,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let Settings { strategy, mut search, replacement, before, after, charset, max_size, unit, lines } =
        setup.properties()?;
    let nothing = || Pieces(Vec::new());
    // Flows from NiFi use `.*` to mean all of the text, once.
    let means_all = strategy == Strategy::Regex && search.as_written() == Some(".*");
    let edit = match strategy {
        Strategy::Prepend => Edit::Frame { before: replacement, keeps_text: true, after: nothing() },
        Strategy::Append => Edit::Frame { before: nothing(), keeps_text: true, after: replacement },
        Strategy::Surround => {
            let before = before.or_else(|| setup.invalid("Text to Prepend", "is required for `Surround`"));
            let after = after.or_else(|| setup.invalid("Text to Append", "is required for `Surround`"));
            Edit::Frame { before: before?, keeps_text: true, after: after? }
        }
        Strategy::Regex if !means_all || replacement::mentions_match(&replacement) => {
            if means_all {
                search = Pieces(vec![pattern::Piece::Written("^.*".to_owned())]);
            }
            match Pattern::new(search, "", pattern::quoted) {
                Ok(search) => Edit::Regex { search, replacement },
                Err(reason) => return setup.invalid("Search Value", format!("is not a regex: {reason}")),
            }
        }
        Strategy::Regex | Strategy::Always => Edit::Frame { before: replacement, keeps_text: false, after: nothing() },
        Strategy::Literal if search.0.is_empty() => return setup.invalid("Search Value", "must not be empty"),
        Strategy::Literal => Edit::Literal { search, replacement },
        Strategy::Variables => Edit::Variables,
    };
    Some(Processor::transform(ReplaceText { edit, charset, max_size, lines: (unit == Unit::Line).then_some(lines) }))
}

enum BoundEdit<'a> {
    Frame(BoundPieces<'a>, bool, BoundPieces<'a>),
    Regex(BoundPattern<'a>, BoundReplacement<'a>),
    Literal(BoundPieces<'a>, BoundPieces<'a>),
    Variables,
}

/// The edit of one FlowFile.
enum Editor<'e, 'a> {
    Frame(&'e str, bool, &'e str),
    Regex(&'e JavaRegex, &'e mut BoundReplacement<'a>),
    Literal(&'e str, &'e str),
    Variables,
}

impl<'a> BoundEdit<'a> {
    fn editor(&mut self, row: usize) -> Result<Editor<'_, 'a>, Error> {
        Ok(match self {
            Self::Frame(before, keeps_text, after) => Editor::Frame(before.text(row)?, *keeps_text, after.text(row)?),
            Self::Regex(search, replacement) => Editor::Regex(search.get(row)?, replacement),
            Self::Literal(search, replacement) => Editor::Literal(search.text(row)?, replacement.text(row)?),
            Self::Variables => Editor::Variables,
        })
    }
}

impl Editor<'_, '_> {
    /// Appends the edited text, whose last `ending` bytes are its line ending.
    fn apply(&mut self, text: &str, ending: usize, flowfile: FlowFile<'_>, out: &mut String) -> Result<(), Error> {
        match self {
            Self::Frame(before, keeps_text, after) => {
                let (line, ending) = text.split_at(text.len() - ending);
                out.extend([*before, if *keeps_text { line } else { "" }, *after, ending]);
            }
            Self::Regex(regex, replacement) => replacement.replace(regex, text, flowfile.row, out)?,
            Self::Literal("", _) => out.push_str(text),
            Self::Literal(search, replacement) => {
                for (index, part) in text.split(*search).enumerate() {
                    out.extend([if index > 0 { *replacement } else { "" }, part]);
                    replacement::check_size(out)?;
                }
            }
            Self::Variables => substitute(text, flowfile, out)?,
        }
        Ok(())
    }
}

fn substitute(mut text: &str, flowfile: FlowFile<'_>, out: &mut String) -> Result<(), Error> {
    while let Some((before, rest)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${"]);
            text = rest;
            continue;
        }
        let Some((inside, after)) = rest.split_once('}') else { break };
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        match flowfile.attribute(name).or(default) {
            Some(value) => out.extend([before, value]),
            None => out.extend([before, "${", inside, "}"]),
        }
        replacement::check_size(out)?;
        text = after;
    }
    out.push_str(text);
    Ok(())
}

/// What is reused from one FlowFile to the next.
struct Buffers<'a> {
    read: Vec<u8>,
    edited: String,
    spool: Spool<'a>,
}

impl ReplaceText {
    fn check_size(&self, what: &str, len: u64) -> Result<(), Error> {
        if len > self.max_size.0 {
            return Err(Error::failed(format!(
                "{what} is {}, and `Maximum Buffer Size` is {}",
                DataSize(len),
                self.max_size
            )));
        }
        Ok(())
    }

    /// Puts text around the content without reading more than its start.
    fn frame(
        &self,
        flowfile: FlowFile<'_>,
        texts: [&str; 2],
        keeps_text: bool,
        out: &mut Verdicts,
        cx: &Context,
    ) -> Result<(), Error> {
        let [before, after] = [self.charset.encode(texts[0])?, self.charset.encode(texts[1])?];
        let content = flowfile.content();
        let mut mark = 0;
        if keeps_text && !before.is_empty() && self.charset == Charset::UTF8 {
            mark = Scanner::of_text(content, cx)?.position();
        }
        out.set_content(flowfile.row, |framed| {
            framed.append_bytes(&UTF8_MARK[..mark as usize]);
            framed.append_bytes(&before);
            if keeps_text {
                framed.append_range(content, mark..u64::MAX);
            }
            framed.append_bytes(&after);
        });
        Ok(())
    }

    fn rewrite(
        &self,
        flowfile: FlowFile<'_>,
        content: ContentRef<'_>,
        editor: &mut Editor<'_, '_>,
        Buffers { read, edited, spool }: &mut Buffers<'_>,
        cx: &Context,
    ) -> Result<(), Error> {
        let (charset, len, mut scanner) = (wide::working(self.charset), content.len(), Scanner::of_text(content, cx)?);
        let first = scanner.position();
        spool.clear();
        spool.write(&UTF8_MARK[..first as usize])?;
        let mut edit = |bytes: &[u8], ending: u64, spool: &mut Spool<'_>| {
            edited.clear();
            editor.apply(&charset.decode(bytes)?, ending as usize, flowfile, edited)?;
            spool.write(&charset.encode(edited)?)
        };
        let Some(lines) = self.lines else {
            self.check_size("the content", flowfile.size())?;
            return edit(scanner.bytes(first..len, read)?, 0, spool);
        };
        while let Some(line) = scanner.next_line()? {
            self.check_size("a line", line.end - line.start)?;
            let is_chosen = match lines {
                Lines::All => true,
                Lines::First | Lines::ExceptFirst => (line.start == first) == (lines == Lines::First),
                Lines::Last | Lines::ExceptLast => (line.end == len) == (lines == Lines::Last),
            };
            let bytes = scanner.bytes(line.start..line.end, read)?;
            if is_chosen { edit(bytes, line.end - line.text_end, spool)? } else { spool.write(bytes)? }
        }
        Ok(())
    }
}

impl Transform for ReplaceText {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let groups = match &self.edit {
            Edit::Regex { search, .. } => search.most_groups(),
            _ => 0,
        };
        let (scope, with_groups) =
            (Scope::new(input), Scope::new(input).with_locals((0..=groups).map(|group| format!("${group}"))));
        let mut edit = match &self.edit {
            Edit::Frame { before, keeps_text, after } => {
                BoundEdit::Frame(before.bind(&scope), *keeps_text, after.bind(&scope))
            }
            Edit::Regex { search, replacement } => {
                BoundEdit::Regex(search.bind(&scope), BoundReplacement::new(replacement, groups, &with_groups))
            }
            Edit::Literal { search, replacement } => BoundEdit::Literal(search.bind(&scope), replacement.bind(&scope)),
            Edit::Variables => BoundEdit::Variables,
        };
        let mut buffers = Buffers { read: Vec::new(), edited: String::new(), spool: Spool::new(cx) };
        out.each(|flowfile, out| {
            let mut editor = edit.editor(flowfile.row)?;
            if let (Editor::Frame(before, keeps_text, after), None) = (&editor, self.lines)
                && self.charset.has_ascii_line_endings()
            {
                return self.frame(flowfile, [before, after], *keeps_text, out, cx).map(|()| SUCCESS);
            }
            let narrowed = wide::narrowed(flowfile.content(), self.charset, cx)?;
            self.rewrite(
                flowfile,
                narrowed.as_ref().map_or(flowfile.content(), Content::view),
                &mut editor,
                &mut buffers,
                cx,
            )?;
            if narrowed.is_some() {
                let mut rewritten = flumen_model::ContentsBuilder::default();
                buffers.spool.seal()?(&mut rewritten);
                let widened = wide::widened(rewritten.finish_one().view(), self.charset, cx)?;
                out.set_content(flowfile.row, |content| content.append(widened.view()));
            } else {
                buffers.spool.replace_content(flowfile.row, out)?;
            }
            Ok(SUCCESS)
        })
    }

    fn reads_content(&self) -> bool {
        match &self.edit {
            Edit::Frame { before, keeps_text, .. } => self.lines.is_some() || *keeps_text && !before.0.is_empty(),
            _ => true,
        }
    }
}
