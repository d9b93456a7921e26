//! Java's regex and date patterns, where NiFi's cases do not reach.

use flumen_expression::{DatePattern, JavaRegex, Moment, Replacement, Zone};

fn replaced(pattern: &str, text: &str, replacement: &str) -> String {
    let mut out = String::new();
    JavaRegex::new(pattern)
        .unwrap()
        .replace(text, &Replacement::new(replacement), usize::MAX, usize::MAX, &mut out)
        .unwrap();
    out
}

#[test]
fn anchors_treat_the_last_line_break_as_java_does() {
    assert_eq!(replaced("(b$)|(a)", "ab\r\n", "<$1|$2>"), "<|a><b|>\r\n");
    assert_eq!(replaced("(?m)^", "a\nb\n", ">"), ">a\n>b\n");
    assert_eq!(replaced("(?m)x|^", "a\n", ">"), ">a\n");
    assert_eq!(replaced("a$\n", "a\n", "-"), "-");
}

#[test]
fn long_texts_are_not_mistaken_for_runaway_searches() {
    let text = "line\n".repeat(230_000);
    assert_eq!(replaced("(?s)(^.*$)", &text, "[$1]").len(), text.len() + 2);
    assert!(JavaRegex::new("(?<!x)end").unwrap().find(&(text + "end")).unwrap());
}

#[test]
fn groups_have_names_and_quoting_is_exact() {
    let regex = JavaRegex::with_flags("(a)(?<rest>b+)(c)?", "i").unwrap();
    assert_eq!((regex.group_count(), regex.group_names().collect::<Vec<_>>()), (3, vec![("rest", 2)]));
    let mut search = regex.search("xABb");
    let groups = search.next_match().unwrap().unwrap();
    assert_eq!([0, 2, 3].map(|group| groups.get(group)), [Some("ABb"), Some("Bb"), None]);
    assert!(JavaRegex::new(&JavaRegex::quote(r"a\E.\Q(")).unwrap().matches(r"a\E.\Q(").unwrap());
}

#[test]
fn what_a_date_pattern_prints_it_reads_back() {
    let mut rng = fastrand::Rng::with_seed(1);
    let zones = ["UTC", "America/St_Johns", "Australia/Lord_Howe", "-09:30"].map(|id| Zone::named(id).unwrap());
    for text in ["uuuuMMddHHmmssSSSXXXX", "EEEE d MMMM y G, h:m:s.SSS a OOOO", "YYYY-ww-e A xxxxx", "u D k m s n O"] {
        let pattern = DatePattern::compile(text).unwrap();
        for _ in 0..500 {
            let (moment, mut out) =
                (Moment::from_millis(rng.i64(-90_000_000_000_000..300_000_000_000_000)), String::new());
            pattern.format(moment, &zones[rng.usize(..4)], &mut out);
            assert_eq!(pattern.parse_exact(&out, Zone::utc()), Ok(moment), "{text}");
        }
    }
    assert_eq!(crate::evaluate("${t:toDate('hh:mm'):format('HH:mm')}", &[("t", "07:15")]).unwrap(), "07:15");
}
