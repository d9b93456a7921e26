//! Seeded mutations of valid expressions: nothing panics, and every error is inside the text.

use fastrand::Rng;
use flumen_expression::{Condition, Expression, Parameters, Scope, Template, reference_examples};

use crate::nifi_cases::{cases, pairs};

/// `FLUMEN_FUZZ_ROUNDS` makes a longer run.
fn rounds() -> usize {
    std::env::var("FLUMEN_FUZZ_ROUNDS").map_or(15_000, |rounds| rounds.parse().unwrap())
}

fn mutate(text: &str, donor: &str, rng: &mut Rng) -> String {
    const PIECES: [&str; 24] = [
        "${",
        "}",
        "#{",
        "(",
        ")",
        "[",
        "]",
        "'",
        "\"",
        "\\",
        ":",
        ",",
        "$",
        "|",
        "<",
        "-",
        "é",
        "🚚",
        "\n",
        "0",
        ".",
        "*",
        "9223372036854775807",
        "null",
    ];
    let mut characters: Vec<char> = text.chars().collect();
    for _ in 0..rng.usize(1..3) {
        let start = rng.usize(..=characters.len());
        let end = characters.len().min(start + rng.usize(..3));
        let piece = match rng.u8(..3) {
            0 => String::new(),
            1 => PIECES[rng.usize(..PIECES.len())].to_owned(),
            _ => donor.chars().skip(rng.usize(..=donor.len())).take(rng.usize(..20)).collect(),
        };
        characters.splice(start..end, piece.chars());
    }
    characters.into_iter().collect()
}

#[test]
fn the_expression_language_survives_mutations() {
    let (cases, mut rng, mut compiled) = (cases(), Rng::with_seed(3), 0);
    for _ in 0..rounds() {
        let [case, other] = [0; 2].map(|_| &cases[rng.usize(..cases.len())]);
        let [text, donor] = [case, other].map(|case| case["expression"].as_str().unwrap());
        let text = match (rng.u8(..3), donor.find(':'), text.strip_suffix('}')) {
            (0, Some(colon), Some(open)) => open.to_owned() + &donor[colon..],
            (1, ..) => text.to_owned(),
            _ => mutate(text, donor, &mut rng),
        };
        let mut attributes = pairs(&case["attributes"]);
        let changed = attributes.first().map(|(_, value)| mutate(value, donor, &mut rng)).unwrap_or_default();
        attributes.iter_mut().take(rng.usize(..2)).for_each(|(_, value)| *value = &changed);
        assert!(Parameters::references(&text).iter().all(|name| text.contains(name)));
        match Template::compile(&text, &Parameters::default()) {
            Err(error) => assert!(error.offset <= text.chars().count(), "{text}"),
            Ok(template) => {
                let result = template.evaluate(crate::batch(&[&attributes]).flowfile(0));
                assert!(template.as_constant().is_none_or(|constant| result.as_deref() == Ok(constant)), "{text}");
                compiled += 1;
            }
        }
    }
    assert!(compiled > rounds() / 3);
}

#[test]
fn call_expressions_survive_mutations() {
    let seeds: Vec<_> = reference_examples().map(|(text, _)| text).filter(|text| !text.starts_with('$')).collect();
    let (batch, mut rng, mut compiled) = (crate::batch(&[&[("qty", "3"), ("tags", "a,b")]]), Rng::with_seed(4), 0);
    let scope = Scope::new(&batch).with_contents([&br#"{"items":[1,{"a":null}]}"#[..]]);
    for _ in 0..rounds() {
        let [left, right] = [0; 2].map(|_| seeds[rng.usize(..seeds.len())]);
        let text = match rng.u8(..3) {
            0 => format!("{left} {} {right}", ["+", "==", "<", "&&", "%", "/"][rng.usize(..6)]),
            1 => format!(
                "{}({left}, {right})",
                ["nth", "format", "equals", "toDate", "matches", "jsonPath"][rng.usize(..6)]
            ),
            _ => mutate(left, right, &mut rng),
        };
        match Expression::compile(&text, &Parameters::default()) {
            Err(error) => assert!(error.offset <= text.chars().count(), "{text}"),
            Ok(expression) => {
                let value = expression.evaluate(&scope, 0).ok().and_then(|value| value.as_bool());
                if let (Some(value), Ok(condition)) = (value, Condition::compile_any(&text, &Parameters::default())) {
                    assert_eq!(condition.bind(&scope).test(0), Ok(value), "{text}");
                }
                compiled += 1;
            }
        }
    }
    assert!(compiled > rounds() / 3);
}
