//! Base64, URLs, hashes and the UUIDs that are made from hashes. Text goes in and out as UTF-8.

use std::fmt::Write;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use sha2::Digest;

use super::system::{uuid, write_hex};
use super::{Arguments, Function, Parameter, Pattern, Place, SUBJECT, any, function, pattern};
use crate::error::excerpt;
use crate::eval::{Node, Row};
use crate::number::all_digits;
use crate::tree::Type;

/// Java reads Base64 with or without its padding.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

const URI: &[Parameter] =
    &[any("scheme"), any("user"), any("host"), any("port"), any("path"), any("query"), any("fragment")];

pub(super) const FUNCTIONS: &[Function] = &[
    function("base64Encode", &[SUBJECT], Type::Text, |args| {
        args.map(|text, row| row.write(|out| BASE64.encode_string(text, out)))
    })
    .about("In Base64, on one line.")
    .example("${food:base64Encode()}", "cGl6emE="),
    function("base64Decode", &[SUBJECT], Type::Text, |args| {
        args.map(|text, row| {
            let bytes = row.check(BASE64.decode(text).map_err(|error| format!("the text is not Base64: {error}")))?;
            row.keep(&String::from_utf8_lossy(&bytes))
        })
    })
    .about("The text that the Base64 stands for.")
    .example("${literal('cGl6emE='):base64Decode()}", "pizza"),
    function("urlEncode", &[SUBJECT], Type::Text, |args| {
        args.map(|text, row| {
            row.write(|out| {
                for (index, word) in text.split(' ').enumerate() {
                    out.push_str(if index > 0 { "+" } else { "" });
                    percent_encode(
                        word,
                        |character| character.is_ascii_alphanumeric() || "-_.*".contains(character),
                        out,
                    );
                }
            })
        })
    })
    .about("Encoded as a form's value, with `+` for a space.")
    .example("${literal('a b/c'):urlEncode()}", "a+b%2Fc"),
    function("urlDecode", &[SUBJECT], Type::Text, |args| args.map(url_decode))
        .about("A form's value, decoded.")
        .example("${literal('a+b%2Fc'):urlDecode()}", "a b/c"),
    function("getUri", URI, Type::Text, uri)
        .at(Place::Subject)
        .about("A URI from its parts, each escaped as it needs. Null, or -1 for the port, leaves a part out.")
        .example("${getUri('https', null, 'example.org', -1, '/a b', 'q=1', null)}", "https://example.org/a%20b?q=1"),
    function("hash", &[SUBJECT, pattern::<Algorithm>("algorithm").unchecked()], Type::Text, |args| {
        let (subject, algorithm) = (args.text(), args.pattern::<Algorithm>());
        Node::text(move |row| {
            let text = subject.get(row)?;
            algorithm.with(row, "the algorithm", |Algorithm(hash)| row.write(|out| hash(text, out)))
        })
    })
    .about(
        "Its hash in hexadecimal: `MD2`, `MD5`, `SHA-1`, or a size of SHA-2 or SHA-3 such as `SHA-256` or `SHA3-512`.",
    )
    .example("${food:hash('MD5')}", "7cf2db5ec261a0fa27a502d3196a6f60"),
    function("UUID3", &[SUBJECT, any("namespace")], Type::Text, |args| named_uuid::<md5::Md5>(args, 3))
        .about("The version 3 UUID of this name in a namespace, which is itself a UUID.")
        .example(
            "${literal('python.org'):UUID3('6ba7b810-9dad-11d1-80b4-00c04fd430c8')}",
            "6fa459ea-ee8a-3ca4-894e-db77e160355e",
        ),
    function("UUID5", &[SUBJECT, any("namespace")], Type::Text, |args| named_uuid::<sha1::Sha1>(args, 5))
        .about("The same in version 5.")
        .example(
            "${literal('python.org'):UUID5('6ba7b810-9dad-11d1-80b4-00c04fd430c8')}",
            "886313e1-3b8a-5372-9b90-0c9aee199e5d",
        ),
];

fn percent_encode(text: &str, is_plain: impl Fn(char) -> bool, out: &mut String) {
    for character in text.chars() {
        match is_plain(character) {
            true => out.push(character),
            false => character.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| _ = write!(out, "%{byte:02X}")),
        }
    }
}

fn url_decode<'r>(text: &'r str, row: &Row<'r, '_>) -> Option<&'r str> {
    let mut bytes = bumpalo::collections::Vec::with_capacity_in(text.len(), &row.scratch.arena);
    for (index, mut piece) in text.split('%').enumerate() {
        if index > 0 {
            let byte =
                piece.get(..2).filter(|hex| all_digits(hex, 16)).and_then(|hex| u8::from_str_radix(hex, 16).ok());
            bytes.push(byte.or_else(|| row.fail("in a URL, `%` needs two hexadecimal digits after it"))?);
            piece = &piece[2..];
        }
        bytes.extend(piece.bytes().map(|byte| if byte == b'+' { b' ' } else { byte }));
    }
    row.keep(&String::from_utf8_lossy(&bytes))
}

fn uri<'a>(args: &mut Arguments<'a>) -> Node<'a> {
    let parts: [_; 7] = std::array::from_fn(|_| args.text());
    Node::text(move |row| {
        let [scheme, user, host, port, path, query, fragment] = parts.each_ref().map(|part| part.get(row));
        let made_of = |text: &str, marks: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        let address =
            host.map(|host| host.trim_matches(['[', ']'])).filter(|host| host.parse::<std::net::Ipv6Addr>().is_ok());
        let port = match port.and_then(|port| port.parse::<i32>().ok()) {
            None | Some(..-1) => Err("port"),
            _ if scheme.is_some_and(|scheme| !made_of(scheme, "+-.") || !scheme.starts_with(char::is_alphabetic)) => {
                Err("scheme")
            }
            _ if address.is_none() && host.is_some_and(|host| !made_of(host, "-.")) => Err("host"),
            _ if scheme.is_some() && path.is_some_and(|path| !path.is_empty() && !path.starts_with('/')) => Err("path"),
            Some(port) => Ok(port),
        };
        let port = row.check(port.map_err(|part| format!("the {part} given to getUri is not valid")))?;
        let escaped = |before: &str, text: Option<&str>, marks: &str, out: &mut String| {
            let is_plain = |c: char| match c.is_ascii() {
                true => c.is_ascii_alphanumeric() || "_-!.~'()*;:&=+$,".contains(c) || marks.contains(c),
                false => !c.is_control() && !c.is_whitespace(),
            };
            out.push_str(text.map_or("", |_| before));
            percent_encode(text.unwrap_or(""), is_plain, out);
        };
        row.write(|out| {
            out.extend(scheme.into_iter().flat_map(|scheme| [scheme, ":"]));
            if let Some(host) = host {
                out.push_str("//");
                escaped("", user, "", out);
                out.push_str(user.map_or("", |_| "@"));
                out.extend(address.map_or(["", host, ""], |address| ["[", address, "]"]));
                out.extend((port >= 0).then(|| format!(":{port}")));
            }
            escaped("", path, "/@", out);
            escaped("?", query, "/@?[]", out);
            escaped("#", fragment, "/@?[]", out);
        })
    })
}

struct Algorithm(fn(&str, &mut String));

impl Pattern for Algorithm {
    fn prepare(name: &str) -> Result<Self, String> {
        fn hash<D: Digest>(text: &str, out: &mut String) {
            write_hex(&D::digest(text), out);
        }
        Ok(Self(match name.to_ascii_uppercase().replacen("SHA-", "SHA", 1).as_str() {
            "MD2" => hash::<md2::Md2>,
            "MD5" => hash::<md5::Md5>,
            "SHA" | "SHA1" => hash::<sha1::Sha1>,
            "SHA224" => hash::<sha2::Sha224>,
            "SHA256" => hash::<sha2::Sha256>,
            "SHA384" => hash::<sha2::Sha384>,
            "SHA512" => hash::<sha2::Sha512>,
            "SHA512/224" => hash::<sha2::Sha512_224>,
            "SHA512/256" => hash::<sha2::Sha512_256>,
            "SHA3-224" => hash::<sha3::Sha3_224>,
            "SHA3-256" => hash::<sha3::Sha3_256>,
            "SHA3-384" => hash::<sha3::Sha3_384>,
            "SHA3-512" => hash::<sha3::Sha3_512>,
            _ => return Err(format!("there is no hash algorithm {:?}; SHA-256 is the usual one", excerpt(name))),
        }))
    }
}

/// Java lets a group have fewer digits than it should.
fn parse_uuid(text: &str) -> Option<u128> {
    let mut groups = text.split('-');
    let value = [32, 16, 16, 16, 48].into_iter().try_fold(0, |value: u128, bits| {
        Some(value << bits | u128::from_str_radix(groups.next()?, 16).ok()? & ((1 << bits) - 1))
    })?;
    (text.len() <= 36 && groups.next().is_none()).then_some(value)
}

fn named_uuid<'a, D: Digest>(args: &mut Arguments<'a>, version: u8) -> Node<'a> {
    let (subject, namespace) = (args.text(), args.text());
    Node::text(move |row| {
        let name = subject.get(row)?;
        let namespace =
            namespace.get(row).map_or(Some(0), parse_uuid).or_else(|| row.fail("the namespace is not a UUID"))?;
        uuid(*D::new().chain_update(namespace.to_be_bytes()).chain_update(name).finalize().first_chunk()?, version, row)
    })
}
