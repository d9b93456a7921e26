//! Content as one text, for processors that search it and leave it unchanged.

use std::borrow::Cow;
use std::io::Read;

use flumen_model::ContentRef;
use flumen_processor::{Charset, Context, DataSize, Error};

use crate::scan::UTF8_MARK;

/// The content or its first `head` bytes, without a byte-order mark. Bytes that are not valid match only as U+FFFD.
#[inline]
pub fn searchable<'a>(
    content: ContentRef<'a>,
    head: Option<DataSize>,
    charset: Charset,
    buffer: &'a mut Vec<u8>,
    cx: &Context,
) -> Result<Cow<'a, str>, Error> {
    let bytes = match head {
        Some(DataSize(head)) if head < content.len() && head <= Context::WHOLE_DOCUMENT_BYTES => {
            buffer.clear();
            cx.read(content).take(head).read_to_end(buffer)?;
            buffer
        }
        _ => cx.read_whole(content, buffer)?,
    };
    Ok(match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] if charset == Charset::UTF8 => Charset::Utf16.decode_lossy(bytes).0,
        _ => {
            charset.decode_lossy(bytes.strip_prefix(UTF8_MARK).filter(|_| charset == Charset::UTF8).unwrap_or(bytes)).0
        }
    })
}
