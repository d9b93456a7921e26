//! Lets processors that look for line endings byte by byte work on UTF-16, by way of a copy in UTF-8.

use std::io::Write;

use flumen_model::{Content, ContentRef};
use flumen_processor::{Charset, Context, Error};

/// The character set in which to work.
pub fn working(charset: Charset) -> Charset {
    if charset.has_ascii_line_endings() { charset } else { Charset::UTF8 }
}

/// The content in the [`working`] character set, unless it is in that already.
#[inline]
pub fn narrowed(content: ContentRef<'_>, charset: Charset, cx: &Context) -> Result<Option<Content>, Error> {
    if charset.has_ascii_line_endings() {
        return Ok(None);
    }
    Ok(Some(charset.decode(cx.read_whole(content, &mut Vec::new())?)?.into_owned().into()))
}

/// The way back from [`narrowed`].
pub fn widened(content: ContentRef<'_>, charset: Charset, cx: &Context) -> Result<Content, Error> {
    let mut buffer = Vec::new();
    let text = Charset::UTF8.decode(cx.read_whole(content, &mut buffer)?)?;
    let bytes = charset.encode(&text)?;
    cx.write(|writer| writer.write_all(&bytes))
}
