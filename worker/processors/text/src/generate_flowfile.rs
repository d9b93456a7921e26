//! GenerateFlowFile.

use std::io::Write;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use flumen_expression::Template;
use flumen_model::{Batch, BatchBuilder, Column, Content};
use flumen_processor::*;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "GenerateFlowFile",
    summary: "Makes FlowFiles with given text or random content.",
    details: "\
It fires once a minute unless the flow gives it a `schedule`, and once in the whole cluster. Expressions are evaluated \
once for each firing.",
    input: Input::Forbidden,
    properties: Settings::specs,
    dynamic: Some("An attribute to set: its name, and its value with any expressions."),
    relationships: RELATIONSHIPS,
    writes: &[("filename", "The FlowFile's uuid."), ("path", "`./`"), ("mime.type", "`Mime Type`, if it is set.")],
    build,
};

relationships! {
    SUCCESS = "success": "The new FlowFiles.";
}

choices! {
    enum Format {
        /// Letters, digits, spaces and line breaks.
        Text = "Text",
        /// Any bytes.
        Binary = "Binary",
    }
}

properties! {
    struct Settings {
        /// The size of random content.
        "File Size" size: Computed<DataSize> = "0B",
        /// How many FlowFiles each firing makes.
        "Batch Size" count: NonZeroUsize = "1",
        /// What random content is made of.
        "Data Format" format: Format = "Text",
        /// Whether each FlowFile gets random content of its own.
        "Unique FlowFiles" unique: bool = "false",
        /// The content, in place of random content.
        "Custom Text" text: Option<Template>,
        /// How `Custom Text` is encoded.
        "Character Set" charset: Charset = "UTF-8",
        /// The value of `mime.type`.
        "Mime Type" media_type: Option<String>,
    }
}

/// A poll ends at either of these.
const POLL_ROWS: usize = 8192;
const POLL_BYTES: u64 = 1 << 20;

#[derive(Clone)]
struct Generator {
    settings: Arc<Settings>,
    attributes: Arc<[(String, Template)]>,
    /// Random content is made from this, so that it is the same in every firing.
    seed: u64,
    firing: Option<Firing>,
}

#[derive(Clone)]
struct Firing {
    left: usize,
    attributes: Vec<(String, Column)>,
    /// `None` if each FlowFile has its own.
    content: Option<Content>,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let (settings, attributes) = (setup.properties::<Settings>(), setup.dynamic::<Template>());
    let settings = settings?;
    if settings.text.is_some() && (settings.unique || settings.format != Format::Text) {
        return setup.invalid("Custom Text", "needs `Data Format` to be `Text` and `Unique FlowFiles` to be false");
    }
    let (settings, attributes) = (Arc::new(settings), attributes?.into());
    Some(Processor::source(Generator { settings, attributes, seed: 0, firing: None }))
}

#[async_trait]
impl Source for Generator {
    fn touches_world(&self) -> bool {
        false
    }

    fn pace(&self) -> Pace {
        Pace::Every(Duration::from_secs(60))
    }

    async fn open(&self, _: &Context) -> Result<Box<dyn Feed>, Error> {
        Ok(Box::new(Self { seed: fastrand::u64(..), ..self.clone() }))
    }
}

#[async_trait]
impl Feed for Generator {
    async fn poll(&mut self, room: usize, cx: &Context) -> Result<Emission, Error> {
        let generator = self.clone();
        let (batch, firing) = cx.blocking(move |cx| generator.generate(room, cx)).await?;
        self.firing = Some(firing).filter(|firing| firing.left > 0);
        let then = if self.firing.is_some() { Then::More } else { Then::Rest };
        Ok(Emission { outputs: vec![(SUCCESS, batch)], let_go: None, then })
    }
}

impl Generator {
    fn fire(&self, cx: &Context) -> Result<Firing, Error> {
        let mut attributes = vec![("path".to_owned(), Column::constant("./"))];
        for (name, value) in self.attributes.iter() {
            attributes.push((name.clone(), Column::constant(&value.evaluate_alone()?)));
        }
        attributes
            .extend(self.settings.media_type.iter().map(|value| ("mime.type".to_owned(), Column::constant(value))));
        let content = match &self.settings.text {
            Some(text) => {
                let text = text.evaluate_alone()?;
                let bytes = self.settings.charset.encode(&text)?;
                Some(cx.write(|writer| writer.write_all(&bytes))?)
            }
            None => (!self.settings.unique).then(|| self.random(self.seed, cx)).transpose()?,
        };
        Ok(Firing { left: self.settings.count.get(), attributes, content })
    }

    fn random(&self, seed: u64, cx: &Context) -> Result<Content, Error> {
        const CHARACTERS: &[u8; 64] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz \n";
        let (size, mut random) = (self.settings.size.evaluate_alone()?.0, fastrand::Rng::with_seed(seed));
        let mut block = Vec::new();
        cx.write(|writer| {
            while writer.written() < size {
                block.resize((size - writer.written()).min(POLL_BYTES) as usize, 0);
                random.fill(&mut block);
                if self.settings.format == Format::Text {
                    block.iter_mut().for_each(|byte| *byte = CHARACTERS[usize::from(*byte % 64)]);
                }
                writer.write_all(&block)?;
            }
            Ok(())
        })
    }

    fn generate(mut self, room: usize, cx: &Context) -> Result<(Batch, Firing), Error> {
        let mut firing = self.firing.take().map_or_else(|| self.fire(cx), Ok)?;
        let (mut batch, mut bytes) = (BatchBuilder::default(), 0);
        while batch.len() < firing.left.min(room.clamp(1, POLL_ROWS)) && bytes < POLL_BYTES {
            let own;
            let content = match &firing.content {
                Some(shared) => shared,
                None => {
                    own = self.random(fastrand::u64(..), cx)?;
                    &own
                }
            };
            batch.push(content.view());
            bytes += content.len();
        }
        firing.left -= batch.len();
        let mut batch = batch.finish();
        batch.set("filename", batch.column("uuid").cloned().unwrap_or_else(Column::absent));
        firing.attributes.iter().for_each(|(name, value)| batch.set(name.as_str(), value.clone()));
        Ok((batch, firing))
    }
}
