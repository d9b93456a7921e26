use crate::*;

const FORMATS: [&str; 4] = ["gzip", "deflate", "bzip2", "xz-lzma2"];

fn compress(format: &str, bytes: &[u8]) -> Vec<u8> {
    run("CompressContent", &[("Compression Format", format)], &[], bytes.to_vec()).only("success").content.to_vec()
}

fn decompress(format: &str, bytes: &[u8]) -> Outcome {
    let properties = [("Compression Format", format), ("Mode", "decompress"), ("Maximum Expanded Size", "10 KB")];
    run("CompressContent", &properties, &[], bytes.to_vec())
}

#[test]
fn joined_streams_are_all_read_and_damaged_ones_fail() {
    for format in FORMATS {
        let whole = compress(format, b"one, ");
        let joined = [&whole[..], &compress(format, b""), &compress(format, b"two"), &[0; 8]].concat();
        assert_eq!(decompress(format, &joined).only("success").text(), "one, two", "{format}");
        for len in 0..whole.len() {
            assert_eq!(decompress(format, &whole[..len]).get("failure").len(), 1, "{format} cut to {len}");
        }
        assert_reason(decompress(format, &[&whole[..], b"more text"].concat()).only("failure"), "cannot be read as");
        assert_reason(decompress(format, &compress(format, &[7; 10_241])).only("failure"), "Maximum Expanded Size");
    }
}

#[test]
fn large_content_comes_back_by_its_type() {
    let mut random = fastrand::Rng::with_seed(1);
    let bytes: Vec<u8> = (0..1_200_000).map(|_| random.u8(..)).collect();
    let mut packer = start("CompressContent", &[("Compression Format", "gzip"), ("Update Filename", "true")], &[]);
    let packed = packer.enqueue(bytes.clone(), &[("filename", "a")]).run_blocking().unwrap();
    let packed = packed.only("success");
    assert_eq!(packed.attribute("filename"), Some("a.gz"));
    let properties = [("Mode", "decompress"), ("Update Filename", "true")];
    let mut runner = with_tiny_chunks(trial("CompressContent", &properties, &[]), 50_000);
    let content = stored(&runner, &packed.content);
    runner.enqueue(content, &[("filename", "a.GZ"), ("mime.type", packed.attribute("mime.type").unwrap())]);
    let outcome = runner.enqueue("plain", &[("filename", "b.gz"), ("mime.type", "text/csv")]).run_blocking().unwrap();
    assert!(outcome.get("success")[0].content == bytes);
    assert_eq!(outcome.attributes("success", "filename"), [Some("a"), Some("b.gz")]);
    assert_eq!(outcome.attributes("success", "mime.type"), [None, Some("text/csv")]);
}

fn archive(format: &str, files: Pairs) -> Vec<u8> {
    if format == "zip" {
        let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        for (name, text) in files {
            writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
            writer.write_all(text.as_bytes()).unwrap();
        }
        return writer.finish().unwrap().into_inner();
    }
    let mut builder = tar::Builder::new(Vec::new());
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(text.len() as u64);
        header.set_cksum();
        builder.append(&header, text.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

#[test]
fn archives_stay_in_their_place_and_within_limits() {
    for format in ["tar", "zip"] {
        let unpack = |bytes: &[u8], property| {
            run("UnpackContent", &[("Packaging Format", format), property], &[], bytes.to_vec())
        };
        let good = archive(format, &[("/top/é.txt", "one"), ("d/", ""), ("skip.bin", "x"), ("./b.txt", "two")]);
        let outcome = unpack(&good, ("File Filter", "txt"));
        assert_eq!(outcome.texts("success"), ["one", "two"]);
        assert_eq!(outcome.attributes("success", "filename"), [Some("é.txt"), Some("b.txt")]);
        let top = if format == "tar" { "top/" } else { "top" };
        assert_eq!(outcome.attributes("success", "path"), [Some(top), Some("/")]);
        assert_eq!(outcome.attributes("success", "fragment.index"), [Some("1"), Some("2")]);
        assert_eq!(outcome.only("original").attribute("fragment.count"), Some("2"));
        let any = ("File Filter", ".*");
        for (outcome, reason) in [
            (unpack(&archive(format, &[("a", "1"), ("b/../../c", "2")]), any), "`..`"),
            (unpack(&archive(format, &[("..\\c", "2")]), any), "`..`"),
            (unpack(&good, ("Maximum Expanded Size", "6 B")), "Maximum Expanded Size"),
            (unpack(&good, ("Maximum Entries", "2")), "Maximum Entries"),
            (unpack(&good, ("File Filter", "csv")), "no files"),
            (unpack(&good[..good.len() / 2 + 1], any), "cannot be read as"),
            (unpack(&good[..good.len().saturating_sub(1024)], any), "cannot be read as"),
            (unpack(b"just text", any), "cannot be read as"),
        ] {
            assert_reason(outcome.only("failure"), reason);
            assert!(outcome.get("success").is_empty());
        }
    }
}

#[test]
fn what_was_merged_is_unpacked() {
    for format in ["TAR", "ZIP", "FlowFile Stream, v3", "FlowFile Stream, v2"] {
        let mut merger = start("MergeContent", &[("Merge Format", format), ("Minimum Number of Entries", "2")], &[]);
        merger.enqueue("one", &[("filename", "a"), ("k", "v")]).enqueue("", &[("filename", "b")]);
        let merged = merger.run_blocking().unwrap();
        let merged = merged.only("merged");
        let mut runner = with_tiny_chunks(trial("UnpackContent", &[], &[]), 7);
        let content = stored(&runner, &merged.content);
        runner.enqueue(content, &[("mime.type", merged.attribute("mime.type").unwrap())]);
        let outcome = runner.run_blocking().unwrap();
        assert_eq!(outcome.texts("success"), ["one", ""], "{format}");
        assert_eq!(outcome.attributes("success", "filename"), [Some("a"), Some("b")]);
        assert_eq!(outcome.attributes("success", "k"), [format.contains("Stream").then_some("v"), None]);
    }
}

fn convert(from: &str, to: &str, bytes: &[u8]) -> Outcome {
    let properties = [("Input Character Set", from), ("Output Character Set", to)];
    let mut runner = with_tiny_chunks(trial("ConvertCharacterSet", &properties, &[]), 1);
    let content = stored(&runner, bytes);
    runner.enqueue(content, &[]).run_blocking().unwrap()
}

#[test]
fn characters_survive_any_chunking() {
    for (charset, text, bytes) in [
        ("ISO-8859-1", "é\u{80}", &b"\xe9\x80"[..]),
        ("windows-1252", "€", b"\x80"),
        ("UTF-16", "a😀", b"\xfe\xff\0a\xd8\x3d\xde\0"),
        ("Shift_JIS", "日本", b"\x93\xfa\x96\x7b"),
        ("ISO-2022-JP", "日本", b"\x1b$BF|K\\\x1b(B"),
    ] {
        assert_eq!(convert("UTF-8", charset, format!("\u{feff}{text}").as_bytes()).only("success").content, bytes);
        assert_eq!(convert(charset, "UTF-8", bytes).only("success").text(), text);
    }
    assert_eq!(convert("UTF-16", "UTF-8", b"\xff\xfea\0").only("success").text(), "a");
}

#[test]
fn no_character_is_replaced() {
    assert_reason(&convert("UTF-8", "UTF-16", b"ab\xc3").quarantined[0], "not valid UTF-8 at byte 2");
    assert_reason(&convert("UTF-8", "ISO-8859-1", "5 €".as_bytes()).quarantined[0], "lacks `€`");
}

#[test]
fn a_sparse_files_map_is_not_taken_for_its_content() {
    let mut builder = tar::Builder::new(Vec::new());
    builder.append_pax_extensions([("GNU.sparse.major", &b"1"[..])]).unwrap();
    let mut header = tar::Header::new_ustar();
    header.set_size(2);
    builder.append_data(&mut header, "holes", &b"0\n"[..]).unwrap();
    let outcome = run("UnpackContent", &[("Packaging Format", "tar")], &[], builder.into_inner().unwrap());
    assert_reason(outcome.only("failure"), "sparse file");
}
