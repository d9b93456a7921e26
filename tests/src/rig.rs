//! Runs one test body on either backend.

use std::{fmt::Display, ops::Deref};

use crate::{cluster::Cluster, net::is_listening, process::Process, site::Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Embedded,
    /// A coordinator and two workers.
    Cluster,
}

/// A running flow. Its [`Site`] has the commands to change and watch it.
pub enum Rig {
    Embedded(Process, Site),
    Cluster(Box<Cluster>),
}

impl Rig {
    pub fn start(backend: Backend, flow: impl Display) -> Self {
        Self::start_with(backend, flow, "")
    }

    /// `options` are those that `run` and `deploy` have in common.
    pub fn start_with(backend: Backend, flow: impl Display, options: &str) -> Self {
        match backend {
            Backend::Embedded => {
                let site = Site::default();
                site.put("flow.yaml", flow.to_string());
                let mut process = site.spawn_run(options);
                process.await_ready(|_| is_listening(site.port) && site.try_status().is_ok());
                Self::Embedded(process, site)
            }
            Backend::Cluster => {
                let cluster = Cluster::start(2);
                cluster.await_workers();
                cluster.try_deploy(flow, options).expect_code(0);
                Self::Cluster(Box::new(cluster))
            }
        }
    }

    /// Kills every process that runs processors with SIGKILL, and starts as many again.
    pub fn crash(&mut self) {
        match self {
            Self::Embedded(process, site) => {
                process.kill();
                *process = site.spawn_run("");
                process.await_ready(|_| is_listening(site.port) && site.try_status().is_ok());
            }
            Self::Cluster(cluster) => {
                let workers = cluster.workers.len();
                (0..workers).for_each(|_| cluster.kill_worker(0));
                (0..workers).for_each(|_| cluster.add_worker(""));
            }
        }
    }

    pub fn processes(&mut self) -> Vec<&mut Process> {
        match self {
            Self::Embedded(process, _) => vec![process],
            Self::Cluster(cluster) => cluster.processes().collect(),
        }
    }

    /// The peak of the Flumen process that has had the most.
    pub fn peak_memory_bytes(&mut self) -> u64 {
        self.processes().iter().map(|process| process.peak_memory_bytes()).max().expect("a process is running")
    }
}

impl Deref for Rig {
    type Target = Site;

    fn deref(&self) -> &Site {
        match self {
            Self::Embedded(_, site) => site,
            Self::Cluster(cluster) => cluster,
        }
    }
}

/// Makes the tests `NAME::embedded` and `NAME::cluster` of each function `fn NAME(Backend)`.
#[macro_export]
macro_rules! on_both_backends {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn embedded() {
                super::$name($crate::rig::Backend::Embedded);
            }

            #[test]
            fn cluster() {
                super::$name($crate::rig::Backend::Cluster);
            }
        }
    )+};
}
