//! Turns what a flow says about a processor into the processor, or into all that is wrong with it.

use flumen_expression::Parameters;
use indexmap::IndexMap;

use crate::{
    Descriptor, Processor, Properties, PropertySpec, PropertyValue, Relationship, ServiceDescriptor, ServiceObject,
};

/// A property's value as written, with its parameter references.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(untagged)]
pub enum Setting {
    Text(String),
    List(Vec<Setting>),
    Map(IndexMap<String, Setting>),
}

impl From<&str> for Setting {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Configuration {
    pub properties: IndexMap<String, Setting>,
    pub dynamic: IndexMap<String, Setting>,
}

/// What lies around the component in its flow.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    /// The component's path.
    pub path: &'a str,
    pub parameters: &'a Parameters,
    /// Finds a service by the name that a property gives, or says why not.
    pub services: &'a dyn Fn(&str) -> Result<ServiceObject, String>,
    pub has_input: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub place: Place,
    pub message: String,
    /// The list positions and map keys that lead to the faulty part of a structured value.
    pub path: Vec<String>,
    /// The number of characters of the value before the one at which an expression is wrong.
    pub offset: Option<usize>,
}

/// Names are as the flow writes them, or as the catalogue does if the flow has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Component,
    Property(String),
    Dynamic(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outlet {
    pub name: String,
    pub presence: Presence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// Must be connected or terminated.
    Required,
    /// Counts as terminated unless it is connected.
    Optional,
    /// Does not exist with this configuration.
    Omitted,
}

/// The result of configuring a processor or service.
pub struct Built<T> {
    /// `None` if there are problems.
    pub value: Option<T>,
    /// By [`Relationship::index`]. If there are problems, some may be missing or wrongly required.
    pub outlets: Vec<Outlet>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

impl<T> Built<T> {
    pub fn relationship(&self, name: &str) -> Option<Relationship> {
        find_outlet(&self.outlets, name)
    }
}

/// The relationship with exactly this name, or else with this name in another letter case.
pub fn find_outlet(outlets: &[Outlet], name: &str) -> Option<Relationship> {
    let find = |same: fn(&str, &str) -> bool| {
        outlets.iter().position(|outlet| outlet.presence != Presence::Omitted && same(&outlet.name, name))
    };
    find(|a, b| a == b).or_else(|| find(str::eq_ignore_ascii_case)).map(|index| Relationship(index as u16))
}

/// The candidate that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        strsim::jaro_winkler(&name, &candidate) + strsim::normalized_damerau_levenshtein(&name, &candidate)
    };
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    scored.filter(|(score, _)| *score > 1.0).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// What a type's `build` function reads its configuration from, and reports to.
pub struct Setup<'a> {
    pub environment: Environment<'a>,
    configuration: &'a Configuration,
    outlets: Vec<Outlet>,
    problems: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl Descriptor {
    pub fn configure(&self, configuration: &Configuration, environment: Environment<'_>) -> Built<Processor> {
        let mut setup = Setup::new(configuration, environment, self.name, &(self.properties)(), self.dynamic.is_some());
        let outlet = |name: &str| Outlet { name: name.to_owned(), presence: Presence::Required };
        setup.outlets = self.relationships.iter().map(|relationship| outlet(relationship.name)).collect();
        setup.run(self.build)
    }
}

impl ServiceDescriptor {
    pub fn configure(&self, configuration: &Configuration, environment: Environment<'_>) -> Built<ServiceObject> {
        Setup::new(configuration, environment, self.name, &(self.properties)(), self.dynamic.is_some()).run(self.build)
    }
}

/// Reads the fields of a structured value as if they were properties.
pub(crate) fn read_fields<P: Properties>(
    fields: &IndexMap<String, Setting>,
    environment: Environment<'_>,
) -> Result<P, Vec<Problem>> {
    let specs = P::specs();
    let is_known = |name: &String| specs.iter().any(|spec| spec.name.eq_ignore_ascii_case(name));
    let (properties, unknown): (_, IndexMap<_, _>) = fields.clone().into_iter().partition(|(name, _)| is_known(name));
    let configuration = Configuration { properties, dynamic: IndexMap::new() };
    let mut setup = Setup::new(&configuration, environment, "", &specs, false);
    for name in unknown.keys() {
        let known: Vec<_> = specs.iter().map(|spec| format!("`{}`", spec.name)).collect();
        setup.report(Place::Property(name.clone()), format!("`{name}` is not one of {}", known.join(", ")));
    }
    let built = setup.run(P::read);
    built.value.ok_or(built.problems)
}

impl<'a> Setup<'a> {
    fn new(
        configuration: &'a Configuration,
        environment: Environment<'a>,
        type_name: &str,
        specs: &[PropertySpec],
        takes_dynamic: bool,
    ) -> Self {
        let mut setup =
            Self { environment, configuration, outlets: Vec::new(), problems: Vec::new(), warnings: Vec::new() };
        for (index, name) in configuration.properties.keys().enumerate() {
            let message = if !specs.iter().any(|spec| spec.name.eq_ignore_ascii_case(name)) {
                let hint = match nearest(name, specs.iter().map(|spec| spec.name)) {
                    Some(nearest) => format!("; did you mean `{nearest}`?"),
                    None if takes_dynamic => "; a property of your own goes under `dynamic`".to_owned(),
                    None => format!("; `flumen processors {type_name}` lists them"),
                };
                format!("{type_name} has no property `{name}`{hint}")
            } else if configuration.properties.keys().take(index).any(|earlier| earlier.eq_ignore_ascii_case(name)) {
                format!("`{name}` is given twice")
            } else {
                continue;
            };
            setup.report(Place::Property(name.clone()), message);
        }
        for name in configuration.dynamic.keys().filter(|_| !takes_dynamic) {
            setup.report(Place::Dynamic(name.clone()), format!("{type_name} takes no dynamic properties"));
        }
        setup
    }

    fn run<T>(mut self, build: fn(&mut Setup) -> Option<T>) -> Built<T> {
        let value = build(&mut self).filter(|_| self.problems.is_empty());
        if value.is_none() && self.problems.is_empty() {
            self.report(Place::Component, "the configuration is invalid");
        }
        Built { value, outlets: self.outlets, problems: self.problems, warnings: self.warnings }
    }

    /// The built-in properties. Read the dynamic ones too before giving up, so that all problems come at once.
    pub fn properties<P: Properties>(&mut self) -> Option<P> {
        P::read(self)
    }

    fn written(&self, name: &str) -> Option<(&'a String, &'a Setting)> {
        self.configuration.properties.iter().find(|(written, _)| written.eq_ignore_ascii_case(name))
    }

    /// Whether the flow gives this built-in property.
    pub fn is_set(&self, name: &str) -> bool {
        self.written(name).is_some()
    }

    /// One built-in property.
    pub fn property<T: PropertyValue>(&mut self, name: &str, default: Option<&str>) -> Option<T> {
        match (self.written(name), default) {
            (Some((written, setting)), _) => self.parse(Place::Property(written.clone()), name, setting),
            (None, Some(default)) => self.parse(Place::Property(name.to_owned()), name, &default.into()),
            (None, None) => T::when_absent().or_else(|| self.invalid(name, "is required")),
        }
    }

    /// The names of the dynamic properties, in order, whether or not their values are valid.
    pub fn dynamic_names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.configuration.dynamic.keys().map(String::as_str)
    }

    /// The dynamic properties, in order.
    pub fn dynamic<T: PropertyValue>(&mut self) -> Option<Vec<(String, T)>> {
        let dynamic = &self.configuration.dynamic;
        let parse = |(name, setting): (&String, _)| {
            Some((name.clone(), self.parse(Place::Dynamic(name.clone()), name, setting)?))
        };
        let values: Vec<_> = dynamic.iter().map(parse).collect();
        values.into_iter().collect()
    }

    fn parse<T: PropertyValue>(&mut self, place: Place, name: &str, setting: &Setting) -> Option<T> {
        let faults = match T::parse(setting, self.environment) {
            Ok(value) => return Some(value),
            Err(faults) => faults.0,
        };
        for fault in faults {
            let message = format!("`{name}`: {}", fault.message);
            self.problems.push(Problem { place: place.clone(), message, path: fault.path, offset: fault.offset });
        }
        None
    }

    /// Reports that a built-in property, say, "must not be above `Maximum`". Always gives `None`.
    pub fn invalid<T>(&mut self, name: &str, predicate: impl std::fmt::Display) -> Option<T> {
        let written = self.written(name).map_or(name, |(written, _)| written);
        self.report(Place::Property(written.to_owned()), format!("`{name}` {predicate}"));
        None
    }

    pub fn report(&mut self, place: Place, message: impl ToString) {
        self.problems.push(Problem { place, message: message.to_string(), path: Vec::new(), offset: None });
    }

    /// Something that is valid but hardly meant, such as a route that can never match.
    pub fn warn(&mut self, place: Place, message: impl ToString) {
        self.warnings.push(Problem { place, message: message.to_string(), path: Vec::new(), offset: None });
    }

    /// The relationship of this name, added if the processor has none.
    pub fn route(&mut self, name: &str) -> Relationship {
        let index = self.outlets.iter().position(|outlet| outlet.name == name).unwrap_or_else(|| {
            self.outlets.push(Outlet { name: name.to_owned(), presence: Presence::Required });
            self.outlets.len() - 1
        });
        if index == usize::from(u16::MAX) {
            self.report(Place::Component, "a processor can have at most 65,535 relationships");
        }
        self.outlets[index].presence = Presence::Required;
        Relationship(index as u16)
    }

    pub fn set_presence(&mut self, relationship: Relationship, presence: Presence) {
        self.outlets[relationship.index()].presence = presence;
    }
}
