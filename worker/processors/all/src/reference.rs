//! The reference pages, in Markdown, from the descriptors.

use flumen_processor::{Descriptor, Input, Kind, PropertySpec, Registry, ServiceDescriptor};

const NOTICE: &str = "<!-- Generated from the code. To rewrite: FLUMEN_BLESS=1 cargo test -p flumen-processors-all -->";

const INTRODUCTION: &str = "\
A type that NiFi has keeps its names for properties, values, relationships and attributes; each page lists what \
differs. Names and listed values match in any letter case. Every property can hold `#{parameters}`, and those of the \
kinds *expression* and *condition* also `${…}`. Regexes are Java's. A FlowFile that fails carries the reason in \
`error.message`; where a type has no `failure`, it is quarantined.";

/// Each page's file name and text: the index, then one for each type.
pub fn pages(registry: &Registry) -> Vec<(String, String)> {
    let link = |name: &str, summary: &str| vec![format!("[{name}]({name}.md)"), summary.to_owned()];
    let processors = registry.processors.iter().map(|processor| link(processor.name, processor.summary));
    let services = registry.services.iter().map(|service| link(service.name, service.summary));
    let index = page([
        "# Processors".to_owned(),
        INTRODUCTION.to_owned(),
        table("", &["Type", "What it does"], processors),
        table("Controller services", &["Type", "What it does"], services),
    ]);
    let mut pages = vec![("README.md".to_owned(), index)];
    pages.extend(
        registry.processors.iter().map(|processor| (format!("{}.md", processor.name), processor_page(processor))),
    );
    pages.extend(registry.services.iter().map(|service| (format!("{}.md", service.name), service_page(service))));
    pages
}

pub fn processor_page(processor: &Descriptor) -> String {
    let input = match processor.input {
        Input::Required => "",
        Input::Allowed => " Without an incoming connection, it runs on its schedule.",
        Input::Forbidden => " It takes no incoming connection.",
    };
    let entry = |name: &str, help: &str| vec![code(name), help.to_owned()];
    page([
        format!("# {}", processor.name),
        format!("{}{input}", processor.summary),
        processor.details.to_owned(),
        properties(&(processor.properties)(), processor.dynamic),
        table("Relationships", &["Name", "Takes"], processor.relationships.iter().map(|to| entry(to.name, to.help))),
        table("Attributes written", &["Name", "Value"], processor.writes.iter().map(|(name, help)| entry(name, help))),
    ])
}

pub fn service_page(service: &ServiceDescriptor) -> String {
    let properties = properties(&(service.properties)(), service.dynamic);
    page([format!("# {}", service.name), service.summary.to_owned(), service.details.to_owned(), properties])
}

fn page<const N: usize>(blocks: [String; N]) -> String {
    let blocks = blocks.iter().map(|block| block.trim()).filter(|block| !block.is_empty());
    blocks.chain([NOTICE]).collect::<Vec<_>>().join("\n\n") + "\n"
}

fn code(text: &str) -> String {
    if text.is_empty() { "empty".to_owned() } else { format!("`{}`", text.replace('\n', "\\n").replace('\t', "\\t")) }
}

/// Nothing if there are no rows.
fn table(title: &str, columns: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let line = |cells: Vec<String>| {
        format!("| {} |\n", cells.iter().map(|cell| cell.replace('|', "\\|")).collect::<Vec<_>>().join(" | "))
    };
    let body: String = rows.into_iter().map(line).collect();
    if body.is_empty() {
        return body;
    }
    let heading = if title.is_empty() { String::new() } else { format!("## {title}\n\n") };
    format!("{heading}| {} |\n|{}\n{body}", columns.join(" | "), "---|".repeat(columns.len()))
}

fn properties(specs: &[PropertySpec], dynamic: Option<&str>) -> String {
    let mut rows = Vec::new();
    specs.iter().for_each(|spec| add_property(spec, "", &mut rows));
    let built_in = table("Properties", &["Name", "Kind", "Default", "Meaning"], rows);
    built_in + &dynamic.map(|meaning| format!("\n## Dynamic properties\n\n{meaning}")).unwrap_or_default()
}

/// Adds the property's row, then those of its fields.
fn add_property(spec: &PropertySpec, prefix: &str, rows: &mut Vec<Vec<String>>) {
    let mut kind = &spec.kind;
    while let Kind::List { items: inner } | Kind::Map { values: inner } = kind {
        kind = inner;
    }
    let mut meaning = spec.help.clone();
    if let Kind::Choice { choices } = kind {
        for choice in *choices {
            meaning +=
                &format!("<br>{}{}{}", code(choice.label), if choice.help.is_empty() { "" } else { ": " }, choice.help);
        }
    }
    let name = format!("{prefix}{}", code(spec.name));
    let default = spec.default.map_or(if spec.required { "required" } else { "" }.to_owned(), code);
    rows.push(vec![name.clone(), kind_name(&spec.kind), default, meaning]);
    if let Kind::Fields { fields } = kind {
        fields.iter().for_each(|field| add_property(field, &format!("{name} › "), rows));
    }
}

fn kind_name(kind: &Kind) -> String {
    let name = match kind {
        Kind::Text => "text",
        Kind::Secret => "secret",
        Kind::Template => "expression",
        Kind::Condition => "condition",
        Kind::Regex => "regex",
        Kind::Integer => "integer",
        Kind::Boolean => "boolean",
        Kind::Duration => "duration",
        Kind::DataSize => "size",
        Kind::Choice { .. } => "choice",
        Kind::Fields { .. } => "fields",
        Kind::Service { service } => service,
        Kind::List { items } => return format!("list of {}", kind_name(items)),
        Kind::Map { values } => return format!("map of {}", kind_name(values)),
    };
    name.to_owned()
}
