//! PutDistributedMapCache: stores content under a key.

use std::io::Read;

use bytes::Bytes;
use flumen_expression::Template;
use flumen_model::{Batch, FlowFile};
use flumen_processor::{
    Call, Context, DataSize, Descriptor, Error, Input, Processor, Properties, Service, Setup, Verdicts, Way,
    async_trait, choices, properties, relationships,
};

use super::{Entry, NameSpace, Table};
use crate::rows;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "PutDistributedMapCache",
    summary: "Stores a FlowFile's content under a key, for FetchDistributedMapCache.",
    details: "\
Entries are durable, are shared by all workers of the flow and do not expire. With `keeporiginal`, a FlowFile that is \
repeated after a crash succeeds again.

Differences from NiFi:

- No cache service is needed. Processors without one share the flow's default keys.
- Empty content is stored like any other.
- When the cache cannot be reached, FlowFiles wait instead of going to `failure`.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[("cached", "`true` if the content was stored, and `false` if an earlier entry was kept.")],
    build,
};

relationships! {
    SUCCESS = "success": "FlowFiles whose content was stored.";
    FAILURE = "failure": "FlowFiles that are too large, have an empty key, or whose key keeps an earlier entry.";
}

choices! {
    enum Strategy {
        /// The new content takes the entry's place.
        Replace = "replace" | "Replace if present",
        /// The entry stays, and the FlowFile goes to `failure`.
        Keep = "keeporiginal" | "Keep original",
    }
}

properties! {
    struct Settings {
        /// The key.
        "Cache Entry Identifier" key: Template,
        /// Keeps the keys apart from those of processors that do not name this service.
        "Distributed Cache Service" service: Option<Service<NameSpace>>,
        /// What happens when the key has an entry.
        "Cache Update Strategy" strategy: Strategy = "replace",
        /// The largest content to store, up to 16 MB.
        "Max Cache Size" max_size: DataSize = "1 MB",
    }
}

const MAX_ENTRY_BYTES: u64 = 16 << 20;
const BYTES_PER_CALL: u64 = 64 << 20;

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings: Settings = setup.properties()?;
    if !(1..=MAX_ENTRY_BYTES).contains(&settings.max_size.0) {
        return setup.invalid("Max Cache Size", "must be from 1 B to 16 MB");
    }
    Some(Processor::call(Put { table: Table::shared("map", &settings.service), settings }))
}

struct Put {
    settings: Settings,
    table: Table,
}

fn read_all(input: &Batch, limit: DataSize, cx: &Context) -> Vec<Result<Bytes, Error>> {
    let read = |flowfile: FlowFile<'_>| {
        let size = DataSize(flowfile.size());
        if size > limit {
            return Err(Error::failed(format!("the content is {size}, over the `Max Cache Size` of {limit}")));
        }
        let mut bytes = Vec::with_capacity(size.0 as usize);
        cx.read(flowfile.content()).read_to_end(&mut bytes)?;
        Ok(bytes.into())
    };
    input.iter().map(read).collect()
}

#[async_trait]
impl Call for Put {
    fn touches_world(&self) -> bool {
        false
    }

    async fn call(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let (batch, limit) = (input.clone(), self.settings.max_size);
        let values = cx.blocking(move |cx| read_all(&batch, limit, cx)).await;
        let groups = rows::by_key(("Cache Entry Identifier", &self.settings.key), input, out, |row| {
            Ok(Entry { value: values[row].clone()?, visit: cx.visit(input.flowfile(row)).salt() })
        });
        // Gives the only visit that succeeds, if not all do.
        let store = |index: usize, known: Option<Entry>| match (self.settings.strategy, known, &groups[index].rows) {
            (Strategy::Replace, _, rows) => (rows.last().map(|(_, last)| (last.clone(), None)), None),
            (Strategy::Keep, None, rows) => (Some((rows[0].1.clone(), None)), Some(rows[0].1.visit)),
            (Strategy::Keep, Some(known), _) => (None, Some(known.visit)),
        };
        let winners = self.table.update(&rows::keys(&groups), cx, store).await?;
        for (group, winner) in groups.iter().zip(winners) {
            for (row, own) in &group.rows {
                if winner.is_none_or(|winner| winner == own.visit) {
                    out.route(*row, SUCCESS);
                } else {
                    out.set(*row, "cached", "false");
                    out.reject(*row, Way::To(FAILURE), "the key already has an entry, which is kept");
                }
            }
        }
        out.label(SUCCESS, "cached", "true");
        Ok(())
    }

    fn rows_per_call(&self) -> usize {
        (BYTES_PER_CALL / self.settings.max_size.0).min(4096) as usize
    }

    /// The last to arrive is then the one that stays.
    fn concurrency(&self) -> usize {
        1
    }

    fn reads_content(&self) -> bool {
        true
    }
}
