//! Finds the schema that all of some records fit.

use std::sync::Arc;

use flumen_processor::Error;

use super::{Field, MAX_FIELDS, Schema, Type};
use crate::{Record, Records, Value};

/// The fields of `known` come first, even if no record has them.
pub fn infer(records: &(impl Records + ?Sized), known: &Schema) -> Result<Arc<Schema>, Error> {
    let mut schema = Schema::uniform(known.fields.iter().map(|field| &*field.name), &Type::Null);
    records.each(&mut |record, _| schema.widen(record))?;
    Ok(Arc::new(schema))
}

impl Schema {
    fn widen(&mut self, record: Record<'_>) -> Result<(), Error> {
        for (index, member) in record.iter().enumerate() {
            let position = match self.position(member.name, index) {
                Some(position) => position,
                None if self.fields.len() == MAX_FIELDS => {
                    return Err(Error::failed(format!(
                        "the records have more than {MAX_FIELDS} different fields; give a schema, with a map for keys that vary"
                    )));
                }
                None => self.push(Field { name: member.name.to_owned(), kind: Type::Null, default: None }),
            };
            self.fields[position].kind.widen(member.value)?;
        }
        Ok(())
    }
}

impl Type {
    fn widen(&mut self, value: Value<'_>) -> Result<(), Error> {
        match (&mut *self, value) {
            (_, Value::Absent | Value::Null) | (Self::Boolean, Value::Boolean(_)) | (Self::String, Value::Text(_)) => {}
            (Self::Long | Self::Double | Self::Decimal, Value::Number(text)) => {
                let is_long = text.parse::<i64>().is_ok();
                if text.len() > 16 && !(is_long && matches!(self, Self::Long)) {
                    *self = Self::Decimal;
                } else if !is_long && matches!(self, Self::Long) {
                    *self = Self::Double;
                }
            }
            (Self::Array(items), Value::Array(values)) => values.iter().try_for_each(|value| items.widen(*value))?,
            (Self::Record(schema), Value::Record(record)) => Arc::make_mut(schema).widen(record)?,
            (Self::Choice(kinds), _) => {
                let position = kinds.iter().position(|kind| kind.is_kind_of(value)).unwrap_or_else(|| {
                    kinds.push(Self::Null);
                    kinds.len() - 1
                });
                kinds[position].widen(value)?;
            }
            (Self::Null, _) => {
                *self = match value {
                    Value::Boolean(_) => Self::Boolean,
                    Value::Number(_) => Self::Long,
                    Value::Array(_) => Self::Array(Box::new(Self::Null)),
                    Value::Record(_) => Self::Record(Arc::default()),
                    _ => Self::String,
                };
                self.widen(value)?;
            }
            _ => {
                *self = Self::Choice(vec![std::mem::replace(self, Self::Null)]);
                self.widen(value)?;
            }
        }
        Ok(())
    }
}
