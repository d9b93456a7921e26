//! Recognises credentials by their name, and by their place in a text.

use std::ops::Range;

const LAST_WORDS: [&str; 16] = [
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "secret",
    "token",
    "credential",
    "credentials",
    "authorization",
    "cookie",
    "apikey",
    "accesskey",
    "accountkey",
    "secretkey",
    "privatekey",
    "subscriptionkey",
];

/// Such as `Authorization`, `X-Api-Key` and `db_password`, but not `Password File` or `token_count`.
pub(crate) fn is_credential(name: &str) -> bool {
    let letters: String = name.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect();
    LAST_WORDS.iter().any(|word| letters.ends_with(word))
}

/// The password of each URL, and the value of each credential in a query or connection string. In order, and apart.
pub(crate) fn inline_credentials(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for (scheme_end, _) in text.match_indices("://") {
        let start = scheme_end + 3;
        let authority = up_to(&text[start..], &['/', '?', '"']);
        if let Some(at) = authority.rfind('@') {
            // A lone user name is how many services take a token.
            found.push(start + authority[..at].find(':').map_or(0, |colon| colon + 1)..start + at);
        }
    }
    let mut done = 0;
    for (separator, _) in text.match_indices(['?', '&', ';']) {
        let name = up_to(&text[separator + 1..], &['=', '?', '&', ';']);
        let start = separator + name.len() + 2;
        if separator >= done && text[start - 1..].starts_with('=') && is_credential(name) {
            done = start + up_to(&text[start..], &['&', ';', '"']).len();
            found.push(start..done);
        }
    }
    found.sort_by_key(|range| range.start);
    found.dedup_by(|later, earlier| later.start < earlier.end);
    found.retain(|range| !range.is_empty());
    found
}

/// The quoted argument of each `literal(…)` in an expression, with its quotes.
pub(crate) fn literal_arguments(text: &str) -> Vec<Range<usize>> {
    let argument = |(call, word): (usize, &str)| {
        let start = call + word.len();
        let quote = text[start..].chars().next().filter(|c| ['\'', '"'].contains(c))?;
        let length = text[start + 1..].find([quote, '\\'])?;
        text[start + 1 + length..].starts_with(quote).then_some(start..start + length + 2)
    };
    let mut found: Vec<_> = text.match_indices("literal(").filter_map(argument).collect();
    found.dedup_by(|later, earlier| later.start < earlier.end);
    found
}

fn up_to<'t>(text: &'t str, ends: &[char]) -> &'t str {
    &text[..text.find(|c: char| c.is_whitespace() || ends.contains(&c)).unwrap_or(text.len())]
}
