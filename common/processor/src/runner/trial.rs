//! Configures a processor for a runner.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::Ipv4Addr;

use flumen_expression::Parameters;

use super::{Runner, World};
use crate::{
    Configuration, Context, Descriptor, Environment, Input, Outlet, Problem, Processor, ServiceDescriptor,
    ServiceObject, Setting, Surroundings, find_outlet,
};

/// A processor's type and all that a flow would say about it.
#[derive(Clone)]
pub struct Trial {
    pub descriptor: &'static Descriptor,
    pub configuration: Configuration,
    pub parameters: Parameters,
    pub services: HashMap<String, (&'static ServiceDescriptor, Configuration)>,
    pub world: World,
    /// The processor's path.
    pub name: String,
    pub has_input: bool,
}

/// Why a processor cannot start.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .0.iter().map(|problem| problem.message.as_str()).collect::<Vec<_>>().join("; "))]
pub struct Invalid(pub Vec<Problem>);

impl Trial {
    pub fn new(descriptor: &'static Descriptor) -> Self {
        let (configuration, parameters, services, world) = Default::default();
        let (name, has_input) = (descriptor.name.to_owned(), descriptor.input != Input::Forbidden);
        Self { descriptor, configuration, parameters, services, world, name, has_input }
    }

    pub fn property(mut self, name: &str, value: impl Into<Setting>) -> Self {
        self.configuration.properties.insert(name.to_owned(), value.into());
        self
    }

    pub fn dynamic(mut self, name: &str, value: impl Into<Setting>) -> Self {
        self.configuration.dynamic.insert(name.to_owned(), value.into());
        self
    }

    pub fn parameter(mut self, name: &str, value: &str) -> Self {
        self.parameters.insert(name, value, false);
        self
    }

    pub fn service(mut self, name: &str, descriptor: &'static ServiceDescriptor, configuration: Configuration) -> Self {
        self.services.insert(name.to_owned(), (descriptor, configuration));
        self
    }

    /// Shares content, the cache and the metro lines with other runners.
    pub fn world(self, world: &World) -> Self {
        Self { world: world.clone(), ..self }
    }

    /// Builds a service once. Its entry is `None` while it is being built.
    fn find_service(
        &self,
        name: &str,
        built: &RefCell<HashMap<String, Option<ServiceObject>>>,
    ) -> Result<ServiceObject, String> {
        if let Some(known) = built.borrow().get(name) {
            return known.clone().ok_or_else(|| format!("the service `{name}` is invalid or refers to itself"));
        }
        let (descriptor, configuration) =
            self.services.get(name).ok_or_else(|| format!("there is no service `{name}`"))?;
        built.borrow_mut().insert(name.to_owned(), None);
        let services = |name: &str| self.find_service(name, built);
        let environment =
            Environment { path: name, parameters: &self.parameters, services: &services, has_input: false };
        let service = descriptor.configure(configuration, environment);
        built.borrow_mut().insert(name.to_owned(), service.value.clone());
        service.value.ok_or_else(|| format!("the service `{name}` is invalid: {}", Invalid(service.problems)))
    }

    pub fn configure(&self) -> crate::Built<Processor> {
        let built = RefCell::default();
        let services = |name: &str| self.find_service(name, &built);
        let (parameters, has_input) = (&self.parameters, self.has_input);
        let environment = Environment { path: &self.name, parameters, services: &services, has_input };
        self.descriptor.configure(&self.configuration, environment)
    }

    pub fn start(&self) -> Result<Runner, Invalid> {
        let built = self.configure();
        Ok(Runner::new(&self.name, built.value.ok_or(Invalid(built.problems))?, built.outlets, &self.world))
    }
}

impl Runner {
    /// Runs a processor that is already configured, such as one of a flow.
    pub fn new(name: &str, processor: Processor, outlets: Vec<Outlet>, world: &World) -> Self {
        let cx = Context::new(Surroundings {
            flow: "trial".to_owned(),
            component: name.to_owned(),
            failure: find_outlet(&outlets, "failure"),
            blobs: world.blobs.clone(),
            cache: world.cache.clone(),
            lines: world.lines.clone(),
            state: Default::default(),
            stopping: Default::default(),
            is_full: Box::new(|_| false),
            listen_address: Ipv4Addr::LOCALHOST.into(),
        });
        let (queue, queued, skipped) = Default::default();
        let world = world.clone();
        Self { processor, outlets, cx, world, queue, queued, groups: None, feed: None, skipped, drains: true }
    }
}
