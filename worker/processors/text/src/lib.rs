//! Processors that read, split and rewrite content.

mod count_text;
mod encode_content;
mod evaluate_json_path;
mod evaluate_xpath;
mod extract_text;
mod fragments;
mod generate_flowfile;
mod hash_content;
mod json_array;
mod pattern;
mod replace_text;
mod replacement;
mod route_on_content;
mod route_text;
mod scan;
mod searchable;
mod split_content;
mod split_json;
mod split_text;
mod split_xml;
mod spool;
mod wide;
mod xml;

use flumen_processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.processors.push(&count_text::DESCRIPTOR);
    registry.processors.push(&encode_content::DESCRIPTOR);
    registry.processors.push(&evaluate_json_path::DESCRIPTOR);
    registry.processors.push(&evaluate_xpath::DESCRIPTOR);
    registry.processors.push(&extract_text::DESCRIPTOR);
    registry.processors.push(&generate_flowfile::DESCRIPTOR);
    registry.processors.push(&hash_content::DESCRIPTOR);
    registry.processors.push(&replace_text::DESCRIPTOR);
    registry.processors.push(&route_on_content::DESCRIPTOR);
    registry.processors.push(&route_text::DESCRIPTOR);
    registry.processors.push(&split_content::DESCRIPTOR);
    registry.processors.push(&split_json::DESCRIPTOR);
    registry.processors.push(&split_text::DESCRIPTOR);
    registry.processors.push(&split_xml::DESCRIPTOR);
}
