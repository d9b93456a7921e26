//! Where readers and writers get an explicit schema, and AvroSchemaRegistry.

use std::collections::HashMap;
use std::sync::Arc;

use flumen_expression::Template;
use flumen_model::FlowFile;
use flumen_processor::*;

use super::Schema;

pub static REGISTRY: ServiceDescriptor = ServiceDescriptor {
    name: "AvroSchemaRegistry",
    summary: "Holds named schemas, in Avro's notation, for record readers and writers.",
    details:
        "\
These rules hold for `Schema Text` too. A record keeps only the schema's fields, found by name or alias. One that is \
missing takes its default, and any field may be null. A value is converted to its field's type only if nothing is \
lost: `\"3\"` and `3.0` are an `int`, but `3.9` sends the FlowFile to `failure`, where NiFi makes it 3. Numbers keep \
all their digits, whatever the precision of a `float` or a decimal.

Dates, times and timestamps pass through as the text or the number that was read, unchecked. Types that contain \
themselves are not supported, nor are `bytes` and `fixed` other than as decimals. Schemas have no versions or branches.",
    properties: RegistrySettings::specs,
    dynamic: Some("A schema's name, and the schema."),
    build: |setup| {
        let (settings, schemas) = (setup.properties::<RegistrySettings>(), setup.dynamic::<Avro>());
        let (settings, mut registry) = (settings?, HashMap::new());
        for (name, Avro(schema)) in schemas? {
            let is_odd = |name: &str| {
                name.starts_with(char::is_numeric)
                    || !name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
            };
            if let Some(field) = schema.fields().iter().find(|field| settings.validate_names && is_odd(&field.name)) {
                let message = format!("`{}` is no Avro name; set `Validate Field Names` to `false`", field.name);
                setup.report(Place::Dynamic(name), message);
                return None;
            }
            registry.insert(name.clone(), Arc::new(Schema { name: Some(name), ..Arc::unwrap_or_clone(schema) }));
        }
        Some(Arc::new(SchemaRegistry(registry)))
    },
};

properties! {
    struct RegistrySettings {
        /// Whether the names of top-level fields must be letters, digits and `_`, with no digit first.
        "Validate Field Names" validate_names: bool = "true",
    }
}

pub struct SchemaRegistry(HashMap<String, Arc<Schema>>);

impl ServiceApi for SchemaRegistry {
    const NAME: &'static str = "schema registry";
}

#[derive(Clone)]
pub struct Avro(Arc<Schema>);

impl FromText for Avro {
    fn from_text(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("the schema text is empty".to_owned());
        }
        Schema::from_avro(text).map(Arc::new).map(Self)
    }
}

impl PropertyValue for Avro {
    fn kind() -> Kind {
        Kind::Text
    }

    fn parse(setting: &Setting, environment: Environment<'_>) -> Result<Self, Faults> {
        Ok(Self::from_text(&setting.resolve(environment)?)?)
    }
}

properties! {
    struct Settings {
        /// The service in which `Schema Name` is looked up.
        "Schema Registry" registry: Option<Service<SchemaRegistry>>,
        /// The schema's name, for the strategy `schema-name`.
        "Schema Name" name: Template = "${schema.name}",
        /// The schema in Avro's notation, for the strategy `schema-text-property`. See AvroSchemaRegistry for the rules.
        "Schema Text" text: Computed<Avro> = "${avro.schema}",
    }
}

/// The properties that follow `Schema Access Strategy`.
pub fn specs() -> Vec<PropertySpec> {
    Settings::specs()
}

pub enum SchemaSource {
    Named(Service<SchemaRegistry>, Template),
    Text(Computed<Avro>),
}

impl SchemaSource {
    /// The source that a `Schema Access Strategy` means, if it means an explicit schema.
    pub fn read(setup: &mut Setup, strategy: &str) -> Option<Option<Self>> {
        let Settings { registry, name, text } = setup.properties()?;
        match (strategy, registry) {
            ("schema-name", None) => setup.invalid("Schema Registry", "is required to look up `Schema Name`"),
            ("schema-name", Some(registry)) => match name.as_constant() {
                Some(name) if !registry.0.0.contains_key(name) => {
                    setup.invalid("Schema Name", "is not in the registry")
                }
                _ => Some(Some(Self::Named(registry, name))),
            },
            ("schema-text-property", _) => Some(Some(Self::Text(text))),
            _ => {
                if text.as_constant().is_some() {
                    let message = "`Schema Text` is used only if `Schema Access Strategy` is `schema-text-property`";
                    setup.warn(Place::Property("Schema Text".to_owned()), message);
                }
                Some(None)
            }
        }
    }

    pub fn get(&self, input: FlowFile<'_>) -> Result<Arc<Schema>, Error> {
        match self {
            Self::Text(text) => Ok(text.evaluate(input)?.0),
            Self::Named(registry, name) => {
                let name = name.evaluate(input)?;
                let unknown = || Error::failed(format!("the registry has no schema `{name}`; check `Schema Name`"));
                registry.0.0.get(&name).cloned().ok_or_else(unknown)
            }
        }
    }
}
