//! FetchDistributedMapCache: looks a key up.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroUsize;

use bytes::Bytes;
use flumen_expression::Template;
use flumen_model::{Batch, Content, FlowFile};
use flumen_processor::{
    Call, Charset, Context, Descriptor, Error, Input, Processor, Properties, Relationship, Service, Setup, Verdicts,
    async_trait, properties, relationships,
};

use super::{Entry, NameSpace, Table};
use crate::rows;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "FetchDistributedMapCache",
    summary: "Puts what PutDistributedMapCache stored under a key into the content or an attribute.",
    details: "\
With `Put Cache Value In Attribute`, the identifier may list up to 100 keys with commas between them. Each value then \
goes into the attribute `NAME.KEY`, and all must be found.

Differences from NiFi:

- No cache service is needed. Processors without one share the flow's default keys.
- An identifier with commas is first looked up whole, so a key that holds a comma is found.
- A value is not cut short unless `Max Length To Put In Attribute` is set. One over 1 MB, or one that is not valid in \
the character set, is a failure.
- When the cache cannot be reached, FlowFiles wait instead of going to `failure`.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[],
    build,
};

relationships! {
    SUCCESS = "success": "FlowFiles whose key has an entry.";
    NOT_FOUND = "not-found": "FlowFiles whose key has none, unchanged.";
    FAILURE = "failure": "FlowFiles whose key is empty, or whose value does not fit an attribute.";
}

properties! {
    struct Settings {
        /// The key.
        "Cache Entry Identifier" key: Template = "${hash.value}",
        /// Looks among the keys that were stored through this service.
        "Distributed Cache Service" service: Option<Service<NameSpace>>,
        /// The attribute that takes the value. By default the value replaces the content.
        "Put Cache Value In Attribute" attribute: Option<Template>,
        /// Cuts a value for an attribute to this many characters.
        "Max Length To Put In Attribute" max_length: Option<NonZeroUsize>,
        /// How a value for an attribute is encoded.
        "Character Set" charset: Charset = "UTF-8",
    }
}

const MAX_LISTED_KEYS: usize = 100;
const MAX_ATTRIBUTE_BYTES: usize = 1 << 20;

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings: Settings = setup.properties()?;
    Some(Processor::call(Fetch { table: Table::shared("map", &settings.service), settings }))
}

struct Fetch {
    settings: Settings,
    table: Table,
}

impl Fetch {
    /// The keys that an identifier lists, if it may be a list.
    fn listed<'k>(&self, key: &'k str) -> Vec<&'k str> {
        let is_list = self.settings.attribute.is_some() && (1..MAX_LISTED_KEYS).contains(&key.matches(',').count());
        key.split(',').map(str::trim).filter(|key| is_list && !key.is_empty()).collect()
    }

    fn set_attribute(&self, row: usize, name: &str, value: &[u8], out: &mut Verdicts) -> Result<(), Error> {
        let text = self.settings.charset.decode(value)?;
        let end = self.settings.max_length.and_then(|length| text.char_indices().nth(length.get()));
        let text = &text[..end.map_or(text.len(), |(end, _)| end)];
        if text.len() > MAX_ATTRIBUTE_BYTES {
            return Err(Error::failed("the value is over 1 MB, too long for an attribute"));
        }
        out.set(row, name, text);
        Ok(())
    }

    fn deliver(
        &self,
        flowfile: FlowFile<'_>,
        key: &str,
        found: &HashMap<&str, Bytes>,
        out: &mut Verdicts,
    ) -> Result<Relationship, Error> {
        let Some(attribute) = &self.settings.attribute else {
            let Some(value) = found.get(key) else { return Ok(NOT_FOUND) };
            out.set_content(flowfile.row, |content| content.append(Content::from(value.clone()).view()));
            return Ok(SUCCESS);
        };
        let name = attribute.evaluate(flowfile)?;
        if name.trim().is_empty() {
            return Err(Error::failed("`Put Cache Value In Attribute` comes out empty for this FlowFile"));
        }
        if let Some(value) = found.get(key) {
            return self.set_attribute(flowfile.row, &name, value, out).map(|()| SUCCESS);
        }
        let listed = self.listed(key);
        if listed.is_empty() || !listed.iter().all(|key| found.contains_key(key)) {
            return Ok(NOT_FOUND);
        }
        for key in listed {
            self.set_attribute(flowfile.row, &format!("{name}.{key}"), &found[key], out)?;
        }
        Ok(SUCCESS)
    }
}

#[async_trait]
impl Call for Fetch {
    fn touches_world(&self) -> bool {
        false
    }

    async fn call(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let groups = rows::by_key(("Cache Entry Identifier", &self.settings.key), input, out, |_| Ok(()));
        let mut keys = BTreeSet::from_iter(rows::keys(&groups));
        keys.extend(groups.iter().flat_map(|group| self.listed(&group.key)));
        let keys = Vec::from_iter(keys);
        let entries = self.table.read::<Entry>(&keys, cx).await?;
        let found = keys.into_iter().zip(entries).filter_map(|(key, entry)| Some((key, entry?.value))).collect();
        for group in &groups {
            for &(row, ()) in &group.rows {
                match self.deliver(input.flowfile(row), &group.key, &found, out) {
                    Ok(relationship) => out.route(row, relationship),
                    Err(error) => out.error(row, &error),
                }
            }
        }
        Ok(())
    }

    /// Few, since each may bring a large value.
    fn rows_per_call(&self) -> usize {
        64
    }

    fn concurrency(&self) -> usize {
        2
    }
}
