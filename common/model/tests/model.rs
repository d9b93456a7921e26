//! Seeded property tests: any sequence of batch operations agrees with the same operations on plain rows.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use fastrand::Rng;
use flumen_model::*;

#[derive(Clone, Debug, PartialEq)]
struct Row {
    header: Header,
    attributes: BTreeMap<String, String>,
    content: Vec<u8>,
}

fn rows_of(batch: &Batch, blobs: &dyn Blobs) -> Vec<Row> {
    let row = |flowfile: FlowFile| {
        let mut content = Vec::new();
        ContentReader::new(flowfile.content(), blobs).read_to_end(&mut content).unwrap();
        assert_eq!(flowfile.size(), content.len() as u64);
        assert_eq!(flowfile.attribute("uuid").unwrap().parse::<Id>().unwrap(), flowfile.id());
        let attributes = flowfile.attributes().filter(|(name, _)| *name != "uuid");
        Row { header: *flowfile.header(), attributes: attributes.map(|(k, v)| (k.into(), v.into())).collect(), content }
    };
    batch.iter().map(row).collect()
}

fn random_bytes(rng: &mut Rng, most: usize) -> Vec<u8> {
    (0..rng.usize(..most)).map(|_| rng.u8(..)).collect()
}

fn random_batch(rng: &mut Rng, blobs: &MemoryBlobs) -> (Batch, Vec<Row>) {
    let stored = random_bytes(rng, 2000);
    let mut writer = blobs.create().unwrap();
    writer.write_all(&stored).unwrap();
    let blob = Content::blob(writer.finish().unwrap(), stored.len() as u64);
    let mut builder = BatchBuilder::default();
    let mut expected = Vec::new();
    for _ in 0..rng.usize(1..30) {
        let (mut parts, mut content) = (ContentsBuilder::default(), Vec::new());
        for _ in 0..rng.usize(..4) {
            if rng.bool() {
                let bytes = random_bytes(rng, 9);
                parts.append_bytes(&bytes);
                content.extend(bytes);
            } else {
                let start = rng.usize(..=stored.len());
                let end = stored.len().min(start + rng.usize(..50));
                parts.append_range(blob.view(), start as u64..end as u64);
                content.extend(&stored[start..end]);
            }
        }
        builder.push(parts.finish_one().view());
        let mut attributes = BTreeMap::new();
        for _ in 0..rng.usize(..5) {
            let (name, value) = (["a", "b", "c"][rng.usize(..3)], ["", "x", "größe", "12"][rng.usize(..4)]);
            builder.set(name, value);
            attributes.insert(name.to_owned(), value.to_owned());
        }
        expected.push((attributes, content));
    }
    let batch = builder.finish();
    let row = |(&header, (attributes, content))| Row { header, attributes, content };
    let rows = batch.headers().iter().zip(expected).map(row).collect();
    (batch, rows)
}

#[test]
fn operations_agree_with_plain_rows() {
    for seed in 0..300 {
        let (rng, blobs) = (&mut Rng::with_seed(seed), MemoryBlobs::default());
        let (mut batch, mut rows) = random_batch(rng, &blobs);
        for _ in 0..12 {
            match rng.u8(..8) {
                0 => {
                    let picked: Vec<u32> = (0..rng.usize(1..70)).map(|_| rng.u32(..rows.len() as u32)).collect();
                    rows = picked.iter().map(|&row| rows[row as usize].clone()).collect();
                    batch = batch.select(&picked);
                }
                1 => {
                    let (other, other_rows) = random_batch(rng, &blobs);
                    batch = Batch::concat(&[batch, other]);
                    rows.extend(other_rows);
                }
                2 => {
                    let numbers: Vec<i64> =
                        rows.iter().map(|_| [1, 1, 1, -7, i64::MAX, i64::MIN][rng.usize(..6)]).collect();
                    rows.iter_mut()
                        .zip(&numbers)
                        .for_each(|(row, n)| drop(row.attributes.insert("n".into(), n.to_string())));
                    batch.set("n", Column::numbers(numbers));
                }
                3 => {
                    let values: Vec<_> = rows.iter().map(|_| rng.bool().then_some("new")).collect();
                    for (row, value) in rows.iter_mut().zip(&values) {
                        row.attributes.extend(value.map(|value| ("a".to_owned(), value.to_owned())));
                    }
                    batch.update("a".into(), values.into_iter().collect());
                }
                4 => batch = batch.clone().with_contents(batch.contents().preloaded(&blobs, rng.u64(..4000)).unwrap()),
                5 => batch = batch.clone().with_contents(batch.contents().stored(&blobs).unwrap()),
                _ => batch = wire::decode(wire::encode(&batch).0).unwrap(),
            }
            for (name, column) in batch.columns() {
                let first = rows[0].attributes.get(&**name);
                let common = first.filter(|_| rows.iter().all(|row| row.attributes.get(&**name) == first));
                assert_eq!(column.common_value(rows.len()).as_ref(), common, "seed {seed}");
            }
            assert_eq!(rows_of(&batch, &blobs), rows, "seed {seed}");
        }
        let mut reader = ContentReader::new(batch.contents().joined(), &blobs);
        let mut joined = Vec::new();
        while let Some(chunk) = reader.next_chunk(rng.usize(1..40)).unwrap() {
            ContentReader::new(chunk.content.view(), &blobs).copy_to(&mut joined).unwrap();
        }
        assert_eq!(joined, rows.into_iter().flat_map(|row| row.content).collect::<Vec<_>>(), "seed {seed}");
    }
}

#[test]
fn damaged_batches_never_panic() {
    let mut refused = 0;
    for seed in 0..2000 {
        let (rng, blobs) = (&mut Rng::with_seed(seed), MemoryBlobs::default());
        let mut bytes = wire::encode(&random_batch(rng, &blobs).0).0.to_vec();
        let position = rng.usize(..bytes.len());
        bytes[position] = rng.u8(..);
        match wire::decode(bytes.into()) {
            Ok(batch) => batch.iter().for_each(|flowfile| assert!(flowfile.attributes().count() > 0)),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 500, "only {refused} were refused");
}

#[test]
fn a_series_of_uuids_takes_a_few_bytes() {
    let first = Id::of("parent");
    let ids: Vec<Id> = (0..10_000).map(|ordinal| first.nth(ordinal).sibling(7)).collect();
    let encoded = wire::encode_ids(ids.iter().copied());
    assert!(prost::Message::encoded_len(&encoded) < 64);
    assert_eq!(wire::decode_ids(&encoded).unwrap(), ids);
}
