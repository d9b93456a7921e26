//! Avro's JSON notation for schemas.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Field, Schema, Type};

impl Schema {
    pub fn from_avro(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let json: Value = serde_json::from_str(text).map_err(|error| format!("the schema is not JSON: {error}"))?;
        match Named::default().read(&json, "").map_err(|reason| format!("the schema is not valid: {reason}"))? {
            Type::Record(schema) => Ok(Self { source: Some(json.to_string()), ..Arc::unwrap_or_clone(schema) }),
            _ => Err("the schema's type must be `record`".to_owned()),
        }
    }

    pub fn to_avro(&self) -> String {
        self.source.clone().unwrap_or_else(|| self.notation(&mut 0).to_string())
    }

    fn notation(&self, named: &mut usize) -> Value {
        let name = next_name("record", named);
        let field = |field: &Field| json!({"name": field.name, "type": field.kind.nullable(named)});
        json!({"type": "record", "name": name, "fields": self.fields.iter().map(field).collect::<Value>()})
    }
}

fn next_name(kind: &str, named: &mut usize) -> String {
    *named += 1;
    format!("{kind}{named}")
}

impl Type {
    fn nullable(&self, named: &mut usize) -> Value {
        let kinds = match self {
            Self::Null => &[Self::String][..],
            Self::Choice(kinds) => kinds,
            kind => std::slice::from_ref(kind),
        };
        let notation = |kind: &Self| match kind {
            Self::Boolean => json!("boolean"),
            Self::Int => json!("int"),
            Self::Long => json!("long"),
            Self::Double => json!("double"),
            Self::Decimal => json!({"type": "bytes", "logicalType": "decimal", "precision": 76, "scale": 38}),
            Self::Enum(symbols) => json!({"type": "enum", "name": next_name("enum", named), "symbols": **symbols}),
            Self::Array(items) => json!({"type": "array", "items": items.nullable(named)}),
            Self::Map(values) => json!({"type": "map", "values": values.nullable(named)}),
            Self::Record(schema) => schema.notation(named),
            Self::String | Self::Temporal | Self::Null | Self::Choice(_) => json!("string"),
        };
        std::iter::once(json!("null")).chain(kinds.iter().map(notation)).collect()
    }
}

/// The types that have been defined so far, by their full names.
#[derive(Default)]
struct Named(HashMap<String, Type>);

fn text<'j>(json: &'j Value, key: &str) -> Result<&'j str, String> {
    json[key].as_str().ok_or_else(|| format!("`{key}` is missing"))
}

fn list<'j>(json: &'j Value, key: &str) -> Result<&'j [Value], String> {
    json[key].as_array().map(Vec::as_slice).ok_or_else(|| format!("the list `{key}` is missing"))
}

fn full_name(name: &str, space: &str) -> String {
    if name.contains('.') || space.is_empty() { name.to_owned() } else { format!("{space}.{name}") }
}

impl Named {
    fn read(&mut self, json: &Value, space: &str) -> Result<Type, String> {
        match json {
            Value::String(name) => self.by_name(name, space),
            Value::Array(options) => {
                let mut kinds = options.iter().map(|option| self.read(option, space)).collect::<Result<Vec<_>, _>>()?;
                kinds.retain(|kind| !matches!(kind, Type::Null));
                Ok(if kinds.len() > 1 { Type::Choice(kinds) } else { kinds.pop().unwrap_or(Type::Null) })
            }
            Value::Object(_) => match (json["logicalType"].as_str(), json["type"].as_str()) {
                (Some("decimal"), _) => Ok(Type::Decimal),
                (Some(logical), _) if logical == "date" || logical.contains("time") => Ok(Type::Temporal),
                (_, Some("array")) => Ok(Type::Array(Box::new(self.read(&json["items"], space)?))),
                (_, Some("map")) => Ok(Type::Map(Box::new(self.read(&json["values"], space)?))),
                (_, Some("record" | "enum")) => self.define(json, space),
                _ => self.read(&json["type"], space),
            },
            _ => Err("a type is missing".to_owned()),
        }
    }

    fn by_name(&self, name: &str, space: &str) -> Result<Type, String> {
        Ok(match name {
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" => Type::Int,
            "long" => Type::Long,
            "float" | "double" => Type::Double,
            "string" => Type::String,
            "bytes" | "fixed" => return Err(format!("`{name}` is supported only as a decimal")),
            _ => (self.0.get(&full_name(name, space)).or_else(|| self.0.get(name)).cloned())
                .ok_or_else(|| format!("the type `{name}` is unknown, or contains itself"))?,
        })
    }

    fn define(&mut self, json: &Value, space: &str) -> Result<Type, String> {
        let name = full_name(text(json, "name")?, json["namespace"].as_str().unwrap_or(space));
        let kind = if json["type"] == "enum" {
            Type::Enum(list(json, "symbols")?.iter().filter_map(Value::as_str).map(str::to_owned).collect())
        } else {
            let (space, short) = name.rsplit_once('.').unwrap_or(("", &name));
            let mut schema = Schema { name: Some(short.to_owned()), ..Schema::default() };
            for field in list(json, "fields")? {
                let name = text(field, "name")?;
                if schema.fields.iter().any(|field| field.name == name) {
                    return Err(format!("there are two fields `{name}`"));
                }
                let kind = self.read(&field["type"], space).map_err(|reason| format!("`{name}`: {reason}"))?;
                let default = field.get("default").filter(|default| !default.is_null()).cloned();
                let position = schema.push(Field { name: name.to_owned(), kind, default });
                for alias in list(field, "aliases").unwrap_or_default().iter().filter_map(Value::as_str) {
                    schema.positions.entry(alias.to_owned()).or_insert(position);
                }
            }
            Type::Record(Arc::new(schema))
        };
        self.0.insert(name, kind.clone());
        Ok(kind)
    }
}
