//! MergeContent.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use flumen_expression::{Condition, EvalError, Scope, Template};
use flumen_model::{Batch, Column, Content, ContentsBuilder, Name};
use flumen_processor::*;

use crate::archive;
use crate::closing::Closings;
use crate::defragment::{self, Assembly};
use crate::merged::Merged;
use crate::packing::Packing;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "MergeContent",
    summary: "Joins FlowFiles into one: by number and size, or back into the FlowFile that they were split from.",
    details: "\
Waiting FlowFiles are durable. Concatenation only refers to its members' bytes, so it copies nothing.

**Bin-packing** merges a bin as soon as it has both minimums and nothing more has arrived, or when it is full or too \
old. Each worker packs its own bins, unless there is a `Bin Termination Check`. A FlowFile that is larger than \
`Maximum Group Size` is merged alone. `--until-idle` merges the bins that are left.

**Defragment** brings all fragments with one `fragment.identifier` to one worker, waits until there are \
`fragment.count` of them (one fragment is enough to carry it), and joins them by `fragment.index`. A whole that is \
incomplete at `Max Bin Age` goes to `failure`. A replayed fragment goes to `original` and is not merged twice, also \
when its whole has been merged already: the last 2,000 or more wholes of a split are remembered, and fewer if the \
fragments have unrelated uuids. Another FlowFile with an index that is taken starts the next whole.

A worker holds up to 1,000,000 FlowFiles in up to 50,000 groups, at about 150 bytes of memory each. Past that, the \
oldest bin is merged early; under Defragment, new wholes wait in the Store while open ones go on. A whole can have \
2,000,000 fragments, and joining takes about 500 bytes for each. Fragments of a larger one go to `failure` at once.

Differences from NiFi:

- `Maximum Number of Bins` has no default and does not apply to Defragment, where it would break up wholes.
- `Max Bin Age` can be under a second.
- In a TAR or ZIP, a name that is taken gets `-2`, `-3` and so on before its extension, and names lose `..` and a \
leading `/`. `tar.permissions` is read as octal.
- A merge with no name of its own is named by its uuid.
- The Avro format is missing.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[
        (
            "filename",
            "A sole member's name, or the first one's `segment.original.filename`, or the uuid; archives add `.tar`, `.zip` or `.pkg`.",
        ),
        ("mime.type", "The format's type; for concatenation the members', if they agree."),
        ("merge.count", "The number of members."),
        ("merge.bin.age", "How long the oldest member waited, in milliseconds."),
        (
            "merge.reason",
            "`MAX_ENTRIES_THRESHOLD_REACHED`, `MAX_BYTES_THRESHOLD_REACHED`, `MIN_THRESHOLDS_REACHED`, `TIMEOUT`, `BIN_MANAGER_FULL` or `BIN_TERMINATION_SIGNAL`.",
        ),
        ("merge.uuid", "On the originals: the merged FlowFile's uuid."),
    ],
    build,
};

relationships! {
    MERGED = "merged": "One FlowFile for each bin.";
    ORIGINAL = "original": "The FlowFiles that were merged.";
    FAILURE = "failure": "The members of a bin that could not be merged.";
}

choices! {
    pub enum Strategy {
        /// Fills bins by number and size.
        Pack = "Bin-Packing Algorithm",
        /// Puts the fragments of a split together again.
        Defragment = "Defragment",
    }
}

choices! {
    pub enum Format {
        /// The contents, one after the other.
        Concatenation = "Binary Concatenation",
        /// A tar archive with a file for each member.
        Tar = "TAR",
        /// A zip archive with a file for each member.
        Zip = "ZIP",
        /// NiFi's package of attributes and content.
        StreamV3 = "FlowFile Stream, v3",
        /// Its older form, which has no marker.
        StreamV2 = "FlowFile Stream, v2",
        /// Its oldest form: a small tar archive for each member.
        TarV1 = "FlowFile Tar, v1",
    }
}

choices! {
    pub enum Keep {
        /// Those that every member has, with one value.
        Common = "Keep Only Common Attributes",
        /// Those on which no two members disagree.
        Unique = "Keep All Unique Attributes",
    }
}

choices! {
    pub enum Delimiters {
        /// They are ignored.
        None = "Do Not Use Delimiters",
        /// They are the text to insert.
        Text = "Text",
        /// They name files whose content is inserted.
        Filename = "Filename",
    }
}

choices! {
    pub enum Insertion {
        /// It is the last member of the bin that it ends.
        Last = "Last in Bin",
        /// It starts the next bin.
        First = "First in New Bin",
        /// It is merged alone.
        Isolated = "Isolated",
    }
}

properties! {
    pub struct Settings {
        /// How bins are formed.
        "Merge Strategy" strategy: Strategy = "Bin-Packing Algorithm",
        /// How a bin's contents are joined.
        "Merge Format" format: Format = "Binary Concatenation",
        /// Which of the members' attributes the merged FlowFile gets.
        "Attribute Strategy" keep: Keep = "Keep Only Common Attributes",
        /// Packs only FlowFiles with the same value of this attribute together.
        "Correlation Attribute Name" correlation: Option<Template>,
        /// The fewest members of a bin that is not yet too old.
        "Minimum Number of Entries" min_entries: NonZeroUsize = "1",
        /// The most members of a bin.
        "Maximum Number of Entries" max_entries: NonZeroUsize = "1000",
        /// The least content of a bin that is not yet too old.
        "Minimum Group Size" min_size: DataSize = "0 B",
        /// The most content of a bin, not counting delimiters.
        "Maximum Group Size" max_size: Option<DataSize>,
        /// A FlowFile for which this is true ends its bin, whatever the minimums.
        "Bin Termination Check" termination: Option<Condition>,
        /// Where the FlowFile that ends a bin goes.
        "FlowFile Insertion Strategy" insertion: Insertion = "Last in Bin",
        /// How long a bin may wait.
        "Max Bin Age" max_age: Option<Duration>,
        /// With more values of the correlation attribute waiting on a worker, the oldest bin is merged as it is.
        "Maximum Number of Bins" max_bins: Option<NonZeroUsize>,
        /// What `Header`, `Footer` and `Demarcator` mean. They apply to concatenation, and see the first member.
        "Delimiter Strategy" delimiters: Delimiters = "Do Not Use Delimiters",
        /// Goes before the first member.
        "Header" header: Option<Template>,
        /// Goes after the last member.
        "Footer" footer: Option<Template>,
        /// Goes between members.
        "Demarcator" demarcator: Option<Template>,
        /// For ZIP: from 1, the fastest, to 9, the smallest. 0 is taken as 1.
        "Compression Level" compression: u16 = "1",
        /// For TAR and ZIP: whether names start with the `path` attribute.
        "Keep Path" keep_path: bool = "false",
        /// For TAR: each file's date, as in `2026-03-01T09:30:00Z`. Otherwise it is when its FlowFile was made.
        "Tar Modified Time" tar_time: Template = "${file.lastModifiedTime}",
        /// Has no effect, since it is for Avro.
        "Metadata Strategy" _metadata: Option<String>,
    }
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings: Settings = setup.properties()?;
    let packs = settings.strategy == Strategy::Pack;
    if packs && settings.min_entries > settings.max_entries {
        let limit = format!("must not be above `Maximum Number of Entries`, which is {}", settings.max_entries);
        setup.invalid::<()>("Minimum Number of Entries", limit);
    }
    if packs && settings.max_size.is_some_and(|max_size| settings.min_size > max_size) {
        setup.invalid::<()>("Minimum Group Size", "must not be above `Maximum Group Size`");
    }
    if settings.compression > 9 {
        setup.invalid::<()>("Compression Level", "must be from 0 to 9");
    }
    for name in ["Header", "Footer", "Demarcator"] {
        if setup.is_set(name) && settings.delimiters == Delimiters::None {
            setup.warn(
                Place::Property(name.to_owned()),
                format!("`{name}` is ignored unless `Delimiter Strategy` is set"),
            );
        }
    }
    Some(Processor::gatherer(MergeContent { settings: Arc::new(settings), closings: Arc::default() }).stateful(!packs))
}

/// The group of FlowFiles on which an expression failed.
const FAULTY: &str = "\0faulty";

struct MergeContent {
    settings: Arc<Settings>,
    closings: Arc<Closings>,
}

impl Settings {
    /// The rows that end their bin.
    pub fn terminators(&self, batch: &Batch) -> Vec<u32> {
        let Some(condition) = &self.termination else { return Vec::new() };
        let scope = Scope::new(batch);
        let mut condition = condition.bind(&scope);
        (0..batch.len() as u32).filter(|&row| condition.test(row as usize) == Ok(true)).collect()
    }

    /// Each row's group, and the rows for which it or the end of the bin cannot be told.
    fn packing_keys(&self, input: &Batch) -> (Column, Vec<(usize, EvalError)>) {
        let scope = Scope::new(input);
        let (names, mut faults) =
            self.correlation.as_ref().map_or((Column::absent(), Vec::new()), |name| name.column(&scope));
        if let Some(condition) = &self.termination {
            let mut condition = condition.bind(&scope);
            faults.extend((0..input.len()).filter_map(|row| Some((row, condition.test(row).err()?))));
        }
        if let Some(name) = names.as_constant().filter(|_| faults.is_empty()) {
            return (name.and_then(|name| input.column(name)).cloned().unwrap_or_else(Column::absent), faults);
        }
        let mut keys: Vec<_> = input.iter().map(|flowfile| flowfile.attribute(names.get(flowfile.row)?)).collect();
        faults.iter().for_each(|(row, _)| keys[*row] = Some(FAULTY));
        (keys.into_iter().collect(), faults)
    }

    fn delimiter(&self, template: &Option<Template>, bin: &Batch) -> Result<Option<Content>, Error> {
        let Some(template) = template.as_ref().filter(|_| self.delimiters != Delimiters::None) else { return Ok(None) };
        let text = match template.as_constant() {
            Some(text) => text.to_owned(),
            None => template.evaluate(bin.flowfile(0))?,
        };
        if self.delimiters == Delimiters::Text {
            return Ok(Some(text.into()));
        }
        let bytes =
            std::fs::read(&text).map_err(|error| Error::failed(format!("cannot read the delimiter {text}: {error}")));
        Ok(Some(bytes?.into()))
    }

    fn concatenate(&self, bin: &Batch) -> Result<Content, Error> {
        let mut merged = ContentsBuilder::default();
        self.delimiter(&self.header, bin)?.inspect(|header| merged.append(header.view()));
        match self.delimiter(&self.demarcator, bin)? {
            None => merged.append(bin.contents().joined()),
            Some(demarcator) => {
                merged.append(bin.contents().get(0));
                for row in 1..bin.len() {
                    merged.append(demarcator.view());
                    merged.append(bin.contents().get(row));
                }
            }
        }
        self.delimiter(&self.footer, bin)?.inspect(|footer| merged.append(footer.view()));
        Ok(merged.finish_one())
    }

    fn kept_attributes(&self, bin: &Batch) -> Vec<(Name, String)> {
        let undisputed = |column: &Column| {
            let values = column.values();
            let mut present = (0..bin.len()).filter_map(|row| values.get(row));
            present.next().filter(|first| present.all(|value| value == *first)).map(str::to_owned)
        };
        let kept = |column: &Column| {
            column.common_value(bin.len()).or_else(|| (self.keep == Keep::Unique).then(|| undisputed(column))?)
        };
        bin.columns().filter_map(|(name, column)| Some((name.clone(), kept(column)?))).collect()
    }
}

impl Gatherer for MergeContent {
    fn keys(&self, input: &Batch) -> Column {
        match self.settings.strategy {
            Strategy::Pack => self.settings.packing_keys(input).0,
            Strategy::Defragment => input.column("fragment.identifier").cloned().unwrap_or_else(Column::absent),
        }
    }

    fn is_keyed(&self) -> bool {
        self.settings.strategy == Strategy::Defragment || self.settings.termination.is_some()
    }

    fn max_groups(&self) -> usize {
        self.settings.max_bins.filter(|_| self.settings.strategy == Strategy::Pack).map_or(usize::MAX, usize::from)
    }

    fn tally(&self, key: Option<&str>) -> Box<dyn Tally> {
        match self.settings.strategy {
            Strategy::Pack if key == Some(FAULTY) => Box::new(OneByOne(0)),
            Strategy::Pack => Box::new(Packing::new(self.settings.clone(), self.closings.clone())),
            Strategy::Defragment => Box::new(Assembly::new(key, self.settings.max_age, self.closings.clone())),
        }
    }

    fn gather(&self, bin: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let closing = self.closings.take(bin.headers()[0].id);
        let mut extra = Vec::new();
        if let Some((reason, age)) = closing {
            extra = vec![("merge.reason", reason.name().to_owned()), ("merge.bin.age", age.as_millis().to_string())];
        }
        out.route_all(ORIGINAL);
        if self.settings.strategy == Strategy::Pack {
            if closing.is_none()
                && let Some((_, fault)) = self.settings.packing_keys(bin).1.pop()
            {
                return Err(fault.into());
            }
            return self.merge(bin, extra, out, cx);
        }
        let identifier = bin.column("fragment.identifier").and_then(|column| column.common_value(bin.len()));
        let merged = identifier.as_ref().and_then(|identifier| Merged::recall(identifier, &cx.state()));
        if merged.is_some_and(|merged| bin.headers().iter().all(|header| merged.contains(header))) {
            return Ok(());
        }
        let whole = bin.select(&defragment::order(bin)?);
        self.merge(&whole, extra, out, cx)?;
        identifier.inspect(|identifier| Merged::remember(identifier, whole.headers(), &mut cx.state()));
        Ok(())
    }
}

impl MergeContent {
    fn merge(&self, bin: &Batch, extra: Vec<(&str, String)>, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let settings = &*self.settings;
        let (content, extension, media_type) = match settings.format {
            Format::Concatenation => (settings.concatenate(bin)?, "", None),
            Format::Tar => (archive::tar(bin, settings, cx)?, ".tar", Some("application/tar")),
            Format::Zip => (archive::zip(bin, settings, cx)?, ".zip", Some("application/zip")),
            Format::StreamV3 => (archive::stream(bin, b"NiFiFF3"), ".pkg", Some("application/flowfile-v3")),
            Format::StreamV2 => (archive::stream(bin, b""), ".pkg", Some("application/flowfile-v2")),
            Format::TarV1 => (archive::tar_packages(bin, cx)?, ".pkg", Some("application/flowfile-v1")),
        };
        let common_type = || bin.column("mime.type")?.common_value(bin.len());
        let media_type = media_type.map(str::to_owned).or_else(common_type);
        let uuid = out.joined_id().to_string();
        let source = if bin.len() == 1 { "filename" } else { "segment.original.filename" };
        let name = bin
            .column(source)
            .and_then(|column| column.common_value(bin.len()).or_else(|| column.get(0).map(str::to_owned)));
        let own = [
            ("filename", name.unwrap_or_else(|| uuid.clone()) + extension),
            ("mime.type", media_type.unwrap_or_else(|| "application/octet-stream".to_owned())),
            ("merge.count", bin.len().to_string()),
        ];
        let mut attributes = settings.kept_attributes(bin);
        attributes.extend(own.into_iter().chain(extra).map(|(name, value)| (name.into(), value)));
        out.join(MERGED, content.view(), attributes);
        out.label(ORIGINAL, "merge.uuid", &uuid);
        Ok(())
    }
}

/// Makes each member due at once, alone.
struct OneByOne(u32);

impl Tally for OneByOne {
    fn add(&mut self, arrivals: &Batch) {
        self.0 += arrivals.len() as u32;
    }

    fn due(&mut self, _: Duration, _: Urge, _: &Context) -> Due {
        Due::Bins((0..self.0).map(|member| vec![member]).collect())
    }
}
