//! Functions that start an expression, most of which read more than their arguments.

use std::cell::RefCell;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};

use super::{Arguments, Function, Place, any, boolean, function};
use crate::eval::{Datum, Node, Row, Text};
use crate::number::Number;
use crate::tree::Type;

pub(super) const FUNCTIONS: &[Function] = &[
    function("literal", &[any("value")], Type::Text, |args| {
        let value = args.text();
        Node::text(move |row| value.get(row).or(Some("null")))
    })
    .at(Place::Subject)
    .about("Its argument as text, to start a chain with. Null becomes the word `null`.")
    .example("${literal(2):plus(1)}", "3"),
    function("now", &[], Type::Date, |args| {
        let now = args.scope.now();
        Node::any(move |_| Some(Datum::Date(now)))
    })
    .at(Place::Subject)
    .varying_by_batch()
    .about("The present time. FlowFiles that are handled together get the same one."),
    function("nextInt", &[], Type::Number, |_| {
        static NEXT: AtomicI64 = AtomicI64::new(0);
        Node::whole(|_| Some(NEXT.fetch_add(1, Ordering::Relaxed)))
    })
    .at(Place::Subject)
    .varying()
    .about("A counter that starts at 0 with each worker and is shared by its flows. It is not unique in a cluster."),
    function("random", &[], Type::Number, |_| Node::whole(|_| Some(fastrand::i64(0..))))
        .at(Place::Subject)
        .varying()
        .about("A random whole number from 0 to 2^63 - 1. It is not fit for secrets."),
    function("math", &[any("method")], Type::Number, |args| {
        let method = args.text();
        Node::number(move |row| match method.get(row)? {
            "random" => Some(Number::Decimal(fastrand::f64())),
            _ => row.fail("without a subject, math has only the method `random`"),
        })
    })
    .at(Place::Subject)
    .varying()
    .about("`math('random')` is a random decimal from 0 up to 1."),
    function("UUID", &[], Type::Text, random_uuid).at(Place::Subject).varying().about("A new random UUID (version 4)."),
    function("hostname", &[boolean("qualified").optional()], Type::Text, |args| {
        let qualified = args.optional(Arguments::flag);
        Node::text(move |row| match qualified.as_ref().is_some_and(|flag| flag.holds(row)) {
            true => Some(FULL_NAME.as_str()),
            false => Some(HOST_NAME.as_str()),
        })
    })
    .at(Place::Subject)
    .varying_by_batch()
    .about("The worker's host name; with `true`, the name that its address resolves to."),
    function("ip", &[], Type::Text, |_| {
        static TEXT: LazyLock<String> = LazyLock::new(|| ADDRESS.to_string());
        Node::Text(Text::fixed(Some(&TEXT)))
    })
    .at(Place::Subject)
    .varying_by_batch()
    .about("The address that the worker's host name resolves to, or `127.0.0.1`."),
    function("thread", &[], Type::Text, |_| {
        Node::text(|row| row.keep(std::thread::current().name().unwrap_or("worker")))
    })
    .at(Place::Subject)
    .varying_by_batch()
    .about("The name of the thread that evaluates it."),
    function("getStateValue", &[any("key")], Type::Text, |args| {
        let scope = args.scope;
        args.map(move |key, _| scope.state(key))
    })
    .at(Place::Subject)
    .varying_by_batch()
    .about("A value of the processor's state, where it keeps one, as UpdateAttribute can."),
];

static HOST_NAME: LazyLock<String> =
    LazyLock::new(|| dns_lookup::get_hostname().unwrap_or_else(|_| "localhost".into()));
static FULL_NAME: LazyLock<String> =
    LazyLock::new(|| dns_lookup::lookup_addr(&ADDRESS).unwrap_or_else(|_| HOST_NAME.clone()));
static ADDRESS: LazyLock<IpAddr> = LazyLock::new(|| {
    let addresses = dns_lookup::lookup_host(&HOST_NAME).into_iter().flatten();
    addresses.min_by_key(IpAddr::is_ipv6).unwrap_or(Ipv4Addr::LOCALHOST.into())
});

fn random_uuid<'a>(_: &mut Arguments<'a>) -> Node<'a> {
    /// How many UUIDs' worth of randomness one system call fetches.
    const FETCHED: usize = 64;
    let unused = RefCell::new(Vec::<[u8; 16]>::new());
    Node::text(move |row| {
        let mut unused = unused.borrow_mut();
        if unused.is_empty() {
            let mut fresh = [[0; 16]; FETCHED];
            row.check(getrandom::fill(fresh.as_flattened_mut()))?;
            unused.extend(fresh);
        }
        uuid(unused.pop()?, 4, row)
    })
}

pub(super) fn uuid<'r>(mut bytes: [u8; 16], version: u8, row: &Row<'r, '_>) -> Option<&'r str> {
    bytes[6] = bytes[6] & 0x0f | version << 4;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    row.write(|out| {
        for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
            out.push_str(if group.start > 0 { "-" } else { "" });
            write_hex(&bytes[group], out);
        }
    })
}

pub(super) fn write_hex(bytes: &[u8], out: &mut String) {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 0xf)]));
}
