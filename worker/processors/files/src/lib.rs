//! Processors for local files, and for the archives and encodings that files come in.

mod archive;
mod claim;
mod compress_content;
mod convert_character_set;
mod describe;
mod expansion;
mod feed;
mod get_file;
mod linux;
mod list_file;
mod put_file;
mod selection;
mod settle;
mod stamp;
mod unpack_content;

use flumen_processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.processors.push(&compress_content::DESCRIPTOR);
    registry.processors.push(&convert_character_set::DESCRIPTOR);
    registry.processors.push(&get_file::DESCRIPTOR);
    registry.processors.push(&list_file::DESCRIPTOR);
    registry.processors.push(&put_file::DESCRIPTOR);
    registry.processors.push(&unpack_content::DESCRIPTOR);
}
