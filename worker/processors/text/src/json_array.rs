//! Goes through a JSON array that is too large to hold, one element at a time.

use std::io::BufRead;

use flumen_model::ContentReader;
use flumen_processor::{Context, DataSize, Error};

use crate::scan::UTF8_MARK;

/// Moves past a byte-order mark, white space and `[`, and says whether the bracket was there.
pub fn enter(reader: &mut ContentReader<'_>) -> Result<bool, Error> {
    if reader.fill_buf()?.starts_with(UTF8_MARK) {
        reader.consume(UTF8_MARK.len());
    }
    Ok(next_token(reader)? == Some(b'['))
}

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

fn next_token(reader: &mut ContentReader<'_>) -> Result<Option<u8>, Error> {
    while let bytes @ [_, ..] = reader.fill_buf()? {
        let (spaces, token) = (
            bytes.iter().take_while(|byte| is_space(byte)).count(),
            bytes.iter().copied().find(|byte| !is_space(byte)),
        );
        reader.consume(spaces + usize::from(token.is_some()));
        if token.is_some() {
            return Ok(token);
        }
    }
    Ok(None)
}

/// Gives `visit` the text of each element of the array that was [entered](enter). It checks only what lies between
/// the elements, so `visit` must parse them.
pub fn each_element(
    mut reader: ContentReader<'_>,
    mut visit: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    let (mut element, mut is_first) = (Vec::new(), true);
    let (mut depth, mut in_string, mut is_escaped) = (0usize, false, false);
    loop {
        let bytes = reader.fill_buf()?;
        if bytes.is_empty() {
            return Err(Error::failed("not valid JSON: the content ends inside the array"));
        }
        let end = bytes.iter().position(|byte| {
            match byte {
                _ if is_escaped => is_escaped = false,
                b'"' => in_string = !in_string,
                _ if in_string => is_escaped = *byte == b'\\',
                b',' | b']' if depth == 0 => return true,
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            false
        });
        let (len, separator) = (end.unwrap_or(bytes.len()), end.map(|end| bytes[end]));
        element.extend_from_slice(&bytes[..len]);
        reader.consume(len + usize::from(end.is_some()));
        if element.len() as u64 > Context::WHOLE_DOCUMENT_BYTES {
            return Err(Error::failed(format!(
                "an element is larger than {}",
                DataSize(Context::WHOLE_DOCUMENT_BYTES)
            )));
        }
        let Some(separator) = separator else { continue };
        if !(is_first && separator == b']' && element.iter().all(is_space)) {
            visit(&element)?;
        }
        if separator == b']' {
            let more = || Error::failed("not valid JSON: another document follows the array");
            return next_token(&mut reader)?.map_or(Ok(()), |_| Err(more()));
        }
        element.clear();
        is_first = false;
    }
}
