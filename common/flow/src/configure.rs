//! Builds a processor or service from its `type`, `properties` and `dynamic`, and places its problems in the file.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use flumen_model::Id;
use flumen_processor::{
    Built, Configuration, Environment, Kind, Place, Problem, PropertySpec, Registry, ServiceObject, Setting,
};
use indexmap::IndexMap;

use crate::diagnostic::{Report, Reporter, Spot};
use crate::limits;
use crate::outline::Outline;
use crate::parameters::{Presence, Scope, not_from_secret, texts};
use crate::shape::{Fields, find_named};
use crate::yaml::{Entry, Value, Yaml};

pub(crate) const SERVICE_KEYS: [&str; 5] = ["type", "label", "notes", "properties", "dynamic"];

/// Tried in turn for a property that rejects the placeholder of a parameter whose value is not known.
const STAND_INS: [&str; 6] = ["1", "1 sec", "1 MB", "http://localhost/", "UTF-8", "${literal(true)}"];

pub(crate) struct Configurer<'a> {
    pub outline: &'a Outline,
    pub scopes: &'a [Rc<Scope>],
    pub registry: &'a Registry,
    pub report: &'a Report,
    /// By path.
    services: RefCell<HashMap<String, ServiceState>>,
    service_depth: Cell<usize>,
}

#[derive(Clone)]
enum ServiceState {
    Building,
    Invalid,
    Ready(ServiceObject, Id),
}

/// A processor or service as the flow writes it.
pub(crate) struct Declaration<'a> {
    pub path: &'a str,
    pub group: usize,
    pub at: Spot,
    pub fields: &'a Fields<'a>,
    pub has_input: bool,
    pub reporter: Reporter<'a>,
}

impl Declaration<'_> {
    /// Finds its `type`, with `find`, among `names`.
    pub fn find_type<'n, T>(
        &self,
        find: impl Fn(&str) -> Option<T>,
        names: impl Iterator<Item = &'n str>,
    ) -> Option<T> {
        let node = self.fields.get("type").or_else(|| self.reporter.refuse(self.at, "`type` is missing"))?;
        let name = self.reporter.text(node, "`type`")?;
        find(name).or_else(|| {
            let hint = self.reporter.suggest(name, names).unwrap_or("; `flumen processors` lists the types".to_owned());
            self.reporter.refuse(node.at, format!("there is no type `{name}`{hint}"))
        })
    }

    fn entry(&self, place: &Place) -> Option<&Entry> {
        let (section, name) = match place {
            Place::Component => return None,
            Place::Property(name) => ("properties", name),
            Place::Dynamic(name) => ("dynamic", name),
        };
        let Value::Map(entries) = &self.fields.get(section)?.value else { return None };
        entries.iter().find(|entry| *entry.key == **name)
    }

    fn locate(&self, problem: &Problem) -> Spot {
        let Some(entry) = self.entry(&problem.place) else { return self.at };
        let node = problem.path.iter().fold(&entry.value, |node, step| node.child(step).unwrap_or(node));
        match problem.offset {
            Some(offset) => node.spot_of(offset, &self.reporter.report.file(node.at).1),
            None if problem.path.is_empty() => entry.at,
            None => node.at,
        }
    }

    fn section(&self, key: &str) -> IndexMap<String, Setting> {
        let entries = self.reporter.entries(self.fields.get(key), &format!("`{key}`"));
        entries.iter().map(|e| (e.key.to_string(), self.reporter.setting(&e.value, &e.key, e.at))).collect()
    }
}

impl<'a> Configurer<'a> {
    pub fn new(outline: &'a Outline, scopes: &'a [Rc<Scope>], registry: &'a Registry, report: &'a Report) -> Self {
        Self { outline, scopes, registry, report, services: RefCell::default(), service_depth: Cell::new(0) }
    }

    /// Also gives a fingerprint of the configuration, with its parameters' values and its services.
    pub fn configure<T>(
        &self,
        declaration: &Declaration<'_>,
        specs: &[PropertySpec],
        build: impl Fn(&Configuration, Environment<'_>) -> Built<T>,
    ) -> (Built<T>, Id) {
        let (scope, reporter) = (&self.scopes[declaration.group], declaration.reporter);
        let configuration =
            Configuration { properties: declaration.section("properties"), dynamic: declaration.section("dynamic") };
        let used_services = RefCell::new(BTreeSet::new());
        let services = |name: &str| {
            let (object, fingerprint) = self.find_service(declaration.group, name)?;
            used_services.borrow_mut().insert(fingerprint.0);
            Ok(object)
        };
        let (path, has_input) = (declaration.path, declaration.has_input);
        let environment = Environment { path, parameters: &scope.parameters, services: &services, has_input };
        let settings = || configuration.properties.values().chain(configuration.dynamic.values());
        let used: Vec<_> = settings().flat_map(|setting| scope.used_in(setting)).collect();
        if settings().flat_map(texts).map(|text| scope.growth(text)).sum::<usize>() > limits::EXPANDED_BYTES {
            let message =
                format!("with their parameters, its properties are larger than {} MB", limits::EXPANDED_BYTES >> 20);
            reporter.error(declaration.at, message);
            return (Built { value: None, outlets: Vec::new(), problems: Vec::new(), warnings: Vec::new() }, Id(0));
        }
        let built = build_with_stand_ins(&configuration, scope, |configuration| build(configuration, environment));

        for (name, setting) in &configuration.properties {
            let spec = specs.iter().find(|spec| spec.name.eq_ignore_ascii_case(name));
            let shapes_plan = spec
                .is_some_and(|spec| matches!(spec.kind, Kind::Boolean | Kind::Choice { .. } | Kind::Service { .. }));
            if shapes_plan && scope.used_in(setting).iter().any(|value| value.is_sensitive) {
                let at = declaration.entry(&Place::Property(name.clone())).map_or(declaration.at, |entry| entry.at);
                reporter.error(at, not_from_secret(name));
            }
        }
        let mut missing = Vec::new();
        for value in &used {
            if let Presence::Missing(reason) = &value.presence
                && !missing.contains(&reason)
            {
                reporter.invalidate(reason.clone());
                missing.push(reason);
            }
        }
        let secrets = || {
            used.iter()
                .filter(|value| value.is_sensitive && value.presence == Presence::Known && value.text().len() > 2)
        };
        let redact =
            |message: &String| secrets().fold(message.clone(), |text, secret| text.replace(secret.text(), "***"));
        for problem in &built.problems {
            let lacks_value =
                |setting| scope.used_in(setting).iter().any(|value| matches!(value.presence, Presence::Missing(_)));
            let is_reported =
                declaration.entry(&problem.place).is_some_and(|entry| entry.value.is_flawed || entry.value.is_null());
            if !is_reported && !setting_at(&configuration, &problem.place).is_some_and(lacks_value) {
                reporter.error(declaration.locate(problem), redact(&problem.message));
            }
        }
        built.warnings.iter().for_each(|warning| reporter.warn(declaration.locate(warning), redact(&warning.message)));

        (built, fingerprint(&configuration, scope, used_services.take()))
    }

    /// Builds the services that no processor has asked for, to report their problems too.
    pub fn build_remaining_services(&self) {
        for (group, declared) in self.outline.groups.iter().enumerate() {
            for entry in declared.services.values() {
                self.service(group, entry);
            }
        }
    }

    fn find_service(&self, group: usize, name: &str) -> Result<(ServiceObject, Id), String> {
        let groups = &self.outline.groups;
        let visible = || std::iter::successors(Some(group), |&group| groups[group].parent);
        let declared = |group: usize| groups[group].services.iter().map(|(name, entry)| (&**name, entry));
        let Some((group, entry)) = visible().find_map(|group| Some((group, find_named(declared(group), name)?))) else {
            let hint = self.report.general().suggest(name, visible().flat_map(declared).map(|(name, _)| name));
            return Err(format!(
                "there is no service `{name}`{}",
                hint.unwrap_or("; declare it under `services`".into())
            ));
        };
        if self.service_depth.get() == limits::SERVICE_DEPTH {
            return Err(format!("more than {} services each use the next", limits::SERVICE_DEPTH));
        }
        match self.service(group, entry) {
            ServiceState::Ready(object, fingerprint) => Ok((object, fingerprint)),
            ServiceState::Building => Err(format!("the service `{name}` uses itself")),
            ServiceState::Invalid => Err(format!("the service `{name}` is invalid")),
        }
    }

    fn service(&self, group: usize, entry: &Entry) -> ServiceState {
        let path = format!("{}{}", self.outline.groups[group].prefix, entry.key);
        if let Some(state) = self.services.borrow().get(&path) {
            return state.clone();
        }
        self.services.borrow_mut().insert(path.clone(), ServiceState::Building);
        self.service_depth.update(|depth| depth + 1);
        let state = self.build_service(&path, group, entry.at, &entry.value).unwrap_or(ServiceState::Invalid);
        self.service_depth.update(|depth| depth - 1);
        self.services.borrow_mut().insert(path, state.clone());
        state
    }

    fn build_service(&self, path: &str, group: usize, at: Spot, node: &Yaml) -> Option<ServiceState> {
        // A processor may have the same name.
        let subject = format!("service {path}");
        let reporter = self.report.about(&subject);
        let fields = &reporter.fields(node, "a service", &SERVICE_KEYS);
        let declaration = Declaration { path, group, at, fields, has_input: false, reporter };
        let names = self.registry.services.iter().map(|descriptor| descriptor.name);
        let descriptor = declaration.find_type(|name| self.registry.service(name), names)?;
        let specs = (descriptor.properties)();
        let (built, fingerprint) =
            self.configure(&declaration, &specs, |given, around| descriptor.configure(given, around));
        let object = built.value.filter(|_| !node.is_flawed && self.report.problems(&subject).is_empty())?;
        Some(ServiceState::Ready(object, fingerprint.derive(Id::of(format!("{} {path}", descriptor.name)).salt())))
    }
}

fn fingerprint(configuration: &Configuration, scope: &Scope, services: BTreeSet<u128>) -> Id {
    // Built-in properties have no order and no letter case; dynamic ones have both.
    let properties: BTreeMap<_, _> =
        configuration.properties.iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
    let settings = properties.values().copied().chain(configuration.dynamic.values());
    let values: Vec<_> = settings.flat_map(|setting| scope.used_in(setting)).map(|value| value.text()).collect();
    Id::of(serde_json::to_vec(&(&properties, &configuration.dynamic, values, services)).unwrap_or_default())
}

fn setting_at<'c>(configuration: &'c Configuration, place: &Place) -> Option<&'c Setting> {
    match place {
        Place::Component => None,
        Place::Property(name) => configuration.properties.get(name),
        Place::Dynamic(name) => configuration.dynamic.get(name),
    }
}

/// A port that comes from a secret is no number while the secret is not known. That is not the flow's fault, and the
/// planner needs the processor all the same.
fn build_with_stand_ins<T>(
    written: &Configuration,
    scope: &Scope,
    build: impl Fn(&Configuration) -> Built<T>,
) -> Built<T> {
    let is_not_known = |setting: &Setting| scope.used_in(setting).iter().any(|value| value.presence != Presence::Known);
    let mut built = build(written);
    let mut configuration = written.clone();
    let mut index = 0;
    while let Some(Problem { place, path, offset, .. }) = built.problems.get(index).cloned() {
        index += 1;
        if offset.is_some() || !setting_at(&configuration, &place).is_some_and(is_not_known) {
            continue;
        }
        for stand_in in STAND_INS {
            let mut trial = configuration.clone();
            let Some(part) = part_at(&mut trial, &place, &path).filter(|part| is_not_known(part)) else { break };
            *part = stand_in.into();
            let outcome = build(&trial);
            if !outcome.problems.iter().any(|problem| problem.place == place && problem.path == path) {
                (configuration, built, index) = (trial, outcome, 0);
                break;
            }
        }
    }
    built
}

fn part_at<'c>(configuration: &'c mut Configuration, place: &Place, path: &[String]) -> Option<&'c mut Setting> {
    let whole = match place {
        Place::Component => None,
        Place::Property(name) => configuration.properties.get_mut(name),
        Place::Dynamic(name) => configuration.dynamic.get_mut(name),
    };
    path.iter().try_fold(whole?, |setting, step| match setting {
        Setting::Text(_) => None,
        Setting::List(items) => items.get_mut(step.parse::<usize>().ok()?),
        Setting::Map(entries) => entries.get_mut(step),
    })
}
