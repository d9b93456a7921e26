//! Ten typical expressions against the same logic written by hand over the same columns, then the JSON extractor
//! against `serde_json`. Run it with `cargo bench -p flumen-expression`.

use std::fmt::Write;
use std::hint::black_box;
use std::time::Instant;

use flumen_expression::json::{Extractor, JsonPath};
use flumen_expression::{Condition, Parameters, Scope, Template};
use flumen_model::{Batch, BatchBuilder, Column, ColumnBuilder};

const ROWS: usize = 4000;
const BATCHES: usize = 50;
const TARGET: f64 = 2.0;
const WORDS: [&str; 12] =
    ["please", "ring", "bell", "twice", "leave", "at", "door", "extra", "napkins", "no", "onions", "thanks"];

/// Orders as attributes, and as lines of JSON.
fn orders(rng: &mut fastrand::Rng) -> (Batch, Vec<String>) {
    let (mut batch, mut lines) = (BatchBuilder::default(), Vec::new());
    for _ in 0..ROWS {
        let country = ["US", "DE", "FR", "GB", "JP", "BR", "IN", "MX"][rng.usize(..8)];
        let food = ["pizza", "tacos", "sushi", "burger", "salad"][rng.usize(..5)];
        let (id, qty, amount) =
            (rng.u32(..1_000_000), rng.u8(1..10), format!("{:?}", f64::from(rng.u32(100..100_000)) / 100.0));
        let customer = format!("customer-{:06}", rng.u32(..1_000_000));
        let note = (0..rng.usize(14..25)).map(|_| WORDS[rng.usize(..WORDS.len())]).collect::<Vec<_>>().join(" ");
        batch
            .push_bytes(b"")
            .set("country", country)
            .set("food", food)
            .set("amount", &amount)
            .set("customer", &customer);
        batch
            .set("qty", &qty.to_string())
            .set("filename", &format!("Orders-{id}.{}", ["CSV", "json", "xml"][rng.usize(..3)]));
        batch.set("millis", &rng.i64(1_700_000_000_000..1_800_000_000_000).to_string()).set("note", &note);
        let head =
            format!(r#""id":{id},"ts":"2026-01-01T00:00:00.037Z","customer":"{customer}","country":"{country}""#);
        lines.push(format!(r#"{{{head},"food":"{food}","amount":{amount},"qty":{qty},"note":"{note}"}}"#));
    }
    (batch.finish(), lines)
}

/// The median nanoseconds per row of each side, timed in turns.
fn race<I, A, B>(inputs: &[I], ours: impl Fn(&I) -> A, theirs: impl Fn(&I) -> B) -> (f64, f64) {
    let time = |work: &dyn Fn(&I)| {
        let start = Instant::now();
        inputs.iter().for_each(work);
        start.elapsed().as_nanos() as f64 / (inputs.len() * ROWS) as f64
    };
    let round = |_| (time(&|input| drop(black_box(ours(input)))), time(&|input| drop(black_box(theirs(input)))));
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..5).map(round).unzip();
    let median = |mut times: Vec<f64>| *times.select_nth_unstable_by(2, f64::total_cmp).1;
    (median(ours), median(theirs))
}

fn report(name: &str, (ours, theirs): (f64, f64)) -> f64 {
    println!("{:5.2}x {ours:6.1} ns {theirs:6.1} ns  {name}", ours / theirs);
    ours / theirs
}

/// Both sides give the rows that pass, as routing needs them.
fn condition(batches: &[Batch], text: &str, by_hand: impl Fn(&Batch) -> Vec<u32>) -> f64 {
    let condition = Condition::compile_any(text, &Parameters::default()).unwrap();
    let ours = |batch: &Batch| {
        let scope = Scope::new(batch);
        let mut bound = condition.bind(&scope);
        passing(|row| bound.test(row).unwrap())
    };
    assert!(batches.iter().all(|batch| ours(batch) == by_hand(batch)), "{text}");
    report(text, race(batches, ours, by_hand))
}

/// Both sides give a column.
fn template(batches: &[Batch], text: &str, by_hand: impl Fn(&Batch) -> Column) -> f64 {
    let template = Template::compile(text, &Parameters::default()).unwrap();
    let ours = |batch: &Batch| template.column(&Scope::new(batch)).0;
    let (found, expected) = (ours(&batches[0]), by_hand(&batches[0]));
    assert!((0..ROWS).all(|row| found.get(row) == expected.get(row)), "{text}");
    report(text, race(batches, ours, by_hand))
}

fn passing(mut test: impl FnMut(usize) -> bool) -> Vec<u32> {
    (0..ROWS as u32).filter(|&row| test(row as usize)).collect()
}

fn written(mut write: impl FnMut(usize, &mut String)) -> Column {
    let mut column = ColumnBuilder::with_capacity(ROWS);
    (0..ROWS).for_each(|row| column.push_with(|out| write(row, out)));
    column.finish()
}

fn conditions(batches: &[Batch]) -> [f64; 5] {
    let customer_id = regex_automata::meta::Regex::new("^customer-0[0-9]+$").unwrap();
    [
        condition(batches, "${food:equals('pizza')}", |batch| {
            let food = batch.values("food");
            passing(|row| food.get(row) == Some("pizza"))
        }),
        condition(batches, "${amount:toDecimal():gt(900)}", |batch| {
            let amount = batch.values("amount");
            passing(|row| {
                amount.get(row).and_then(|text| text.parse::<f64>().ok()).is_some_and(|amount| amount > 900.0)
            })
        }),
        condition(batches, "${country:in('DE', 'FR', 'GB'):and(${qty:ge(5)})}", |batch| {
            let (country, qty) = (batch.values("country"), batch.values("qty"));
            let is_many = |row| qty.get(row).and_then(|text| text.parse::<i64>().ok()).is_some_and(|qty| qty >= 5);
            passing(|row| matches!(country.get(row), Some("DE" | "FR" | "GB")) && is_many(row))
        }),
        condition(batches, r"${customer:matches('customer-0\d+')}", |batch| {
            let customer = batch.values("customer");
            passing(|row| customer.get(row).is_some_and(|text| customer_id.is_match(text)))
        }),
        condition(
            batches,
            r#"or(contains(attribute("note"), "no onions"), eqString(attribute("food"), "sushi"))"#,
            |batch| {
                let (note, food) = (batch.values("note"), batch.values("food"));
                passing(|row| {
                    note.get(row).is_some_and(|text| text.contains("no onions")) || food.get(row) == Some("sushi")
                })
            },
        ),
    ]
}

fn templates(batches: &[Batch]) -> [f64; 5] {
    [
        template(batches, "out/${country}/${food}.jsonl", |batch| {
            let (country, food) = (batch.values("country"), batch.values("food"));
            written(|row, out| {
                out.extend(["out/", country.get(row).unwrap_or(""), "/", food.get(row).unwrap_or(""), ".jsonl"])
            })
        }),
        template(batches, "${filename:substringAfterLast('.'):toLower()}", |batch| {
            let filename = batch.values("filename");
            written(|row, out| {
                let (name, start) = (filename.get(row).unwrap_or(""), out.len());
                out.push_str(name.rfind('.').map_or(name, |dot| &name[dot + 1..]));
                out[start..].make_ascii_lowercase();
            })
        }),
        template(batches, "${qty:multiply(250):plus(99)}", |batch| {
            let qty = batch.values("qty");
            written(|row, out| {
                if let Some(qty) = qty.get(row).and_then(|text| text.parse::<i64>().ok()) {
                    out.push_str(itoa::Buffer::new().format(qty * 250 + 99));
                }
            })
        }),
        template(batches, "${amount:gt(500):ifElse('large', 'small')}", |batch| {
            let amount = batch.values("amount");
            let is_large =
                |row| amount.get(row).and_then(|text| text.parse::<f64>().ok()).is_some_and(|amount| amount > 500.0);
            written(|row, out| out.push_str(if is_large(row) { "large" } else { "small" }))
        }),
        template(batches, "${millis:format('yyyy/MM/dd', 'UTC')}", |batch| {
            let millis = batch.values("millis");
            written(|row, out| {
                let moment = jiff::Timestamp::from_millisecond(millis.get(row).unwrap().parse().unwrap()).unwrap();
                let date = jiff::tz::Offset::UTC.to_datetime(moment);
                write!(out, "{:04}/{:02}/{:02}", date.year(), date.month(), date.day()).unwrap();
            })
        }),
    ]
}

fn extractor(batches: &[Vec<String>]) {
    let extractor = Extractor::new(["$.country", "$.food", "$.amount"].map(|path| JsonPath::compile(path).unwrap()));
    let ours = |lines: &Vec<String>| {
        let mut reader = extractor.reader();
        let found = |line: &String| {
            let found = reader.read(line.as_bytes()).unwrap();
            (0..3).map(|path| found.get(path).unwrap().text.len()).sum::<usize>()
        };
        lines.iter().map(found).sum::<usize>()
    };
    let validate = |lines: &Vec<String>| {
        lines.iter().all(|line| serde_json::from_slice::<&serde_json::value::RawValue>(line.as_bytes()).is_ok())
    };
    println!("\nratio   ours   serde_json");
    report("three paths from a line of JSON, against only validating it", race(batches, ours, validate));
}

fn main() {
    let mut rng = fastrand::Rng::with_seed(42);
    let (batches, lines): (Vec<_>, Vec<_>) = (0..BATCHES).map(|_| orders(&mut rng)).unzip();
    println!("ratio   ours   by hand");
    let ratios = [conditions(&batches), templates(&batches)].concat();
    let mean = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
    let worst = ratios.iter().copied().fold(0.0, f64::max);
    println!("expression: geometric mean {mean:.2}x, worst {worst:.2}x, target {TARGET}x");
    extractor(&lines);
}
