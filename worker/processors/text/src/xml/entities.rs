//! Character references, and the entities that a document declares for itself.

use std::collections::HashMap;

/// All that a document's own entities may expand to, with each use counted as one byte more.
const EXPANSION_BYTES: usize = 1 << 20;
const NESTING: usize = 16;

#[derive(Default)]
pub struct Entities {
    declared: HashMap<String, String>,
    spent: usize,
}

impl Entities {
    /// Learns the entities that have their text in the DOCTYPE. External ones stay unknown.
    pub fn declare(&mut self, doctype: &str) {
        for declaration in doctype.split("<!ENTITY").skip(1) {
            let mut learn = || {
                let (name, rest) = declaration.trim_start().split_once(char::is_whitespace)?;
                let rest = rest.trim_start();
                let quote = rest.chars().next().filter(|quote| matches!(quote, '"' | '\''))?;
                let value = rest[1..].split_once(quote)?.0;
                self.declared.entry(name.to_owned()).or_insert_with(|| value.to_owned());
                Some(())
            };
            learn();
        }
    }

    /// Appends what `&name;` stands for.
    pub fn resolve(&mut self, name: &str, out: &mut String) -> Result<(), String> {
        self.resolve_at(name, 0, out)
    }

    /// Appends text with its references resolved.
    pub fn expand(&mut self, text: &str, out: &mut String) -> Result<(), String> {
        self.expand_at(text, 0, out)
    }

    fn resolve_at(&mut self, name: &str, depth: usize, out: &mut String) -> Result<(), String> {
        if let Some(number) = name.strip_prefix('#') {
            let code = number.strip_prefix('x').map_or_else(|| number.parse(), |hex| u32::from_str_radix(hex, 16));
            let character = code
                .ok()
                .and_then(char::from_u32)
                .filter(|character| *character >= ' ' || "\t\n\r".contains(*character));
            out.push(character.ok_or_else(|| format!("`&{name};` is not a character"))?);
            return Ok(());
        }
        if let Some(text) = quick_xml::escape::resolve_xml_entity(name) {
            out.push_str(text);
            return Ok(());
        }
        let unknown =
            || format!("the entity `&{name};` is not defined in the document, and external ones are never read");
        let value = self.declared.get(name).ok_or_else(unknown)?.clone();
        self.spent += value.len() + 1;
        if depth >= NESTING || self.spent > EXPANSION_BYTES {
            return Err(format!("entities expand to more than {} MB or {NESTING} levels", EXPANSION_BYTES >> 20));
        }
        self.expand_at(&value, depth + 1, out)
    }

    fn expand_at(&mut self, mut text: &str, depth: usize, out: &mut String) -> Result<(), String> {
        if text.contains('<') {
            return Err("`<` stands in an attribute's value or an entity".to_owned());
        }
        while let Some((before, rest)) = text.split_once('&') {
            let (name, rest) = rest.split_once(';').ok_or("`&` starts no reference")?;
            out.push_str(before);
            self.resolve_at(name, depth, out)?;
            text = rest;
        }
        out.push_str(text);
        Ok(())
    }
}
