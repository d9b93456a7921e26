//! A coordinator and workers, as separate processes.

use std::{fmt::Display, fs, ops::Deref};

use crate::{
    net::is_listening,
    process::Process,
    servers::{Broker, Redis},
    site::Site,
    wait::wait_for,
};

pub struct Cluster {
    pub coordinator: Option<Process>,
    pub workers: Vec<Process>,
    pub amqp_url: String,
    pub redis_url: String,
    pub store_url: String,
    pub site: Site,
    /// Kept for their logs.
    ended: Vec<Process>,
    redis: Option<Redis>,
}

impl Deref for Cluster {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Cluster {
    /// A running cluster on the shared broker.
    pub fn start(workers: usize) -> Self {
        Self::on_shared_broker().launch(workers, "")
    }

    /// Nothing of Flumen runs until `launch`, so the fields can still be changed.
    pub fn on_shared_broker() -> Self {
        let (port, vhost) = Broker::shared_vhost();
        Self::on_broker(Broker::url_at(&[port], vhost))
    }

    pub fn on_broker(amqp_url: String) -> Self {
        let redis = Redis::start();
        let mut cluster = Self::on(amqp_url, redis.url());
        cluster.redis = Some(redis);
        cluster
    }

    pub fn on(amqp_url: String, redis_url: String) -> Self {
        let site = Site::default();
        fs::create_dir(site.path("store")).expect("create the store");
        let store_url = format!("file://{}", site.path("store").display());
        let (workers, ended) = (Vec::new(), Vec::new());
        Self { coordinator: None, workers, amqp_url, redis_url, store_url, site, ended, redis: None }
    }

    pub fn launch(mut self, workers: usize, worker_options: &str) -> Self {
        self.start_coordinator("");
        (0..workers).for_each(|_| self.add_worker(worker_options));
        self
    }

    pub fn start_coordinator(&mut self, options: &str) {
        let coordinator = self.coordinator.insert(self.spawn_coordinator(self.port, options));
        coordinator.await_ready(|_| is_listening(self.site.port));
        wait_for("the coordinator to answer", || {
            let outcome = self.client("status");
            if outcome.code == Some(0) { Ok(()) } else { Err(outcome.text()) }
        });
    }

    pub fn spawn_coordinator(&self, port: u16, options: &str) -> Process {
        self.spawn_server("coordinator", &format!("--listen 127.0.0.1:{port} {options}"))
    }

    pub fn add_worker(&mut self, options: &str) {
        self.workers.push(self.spawn_server("worker", &format!("--server {} {options}", self.server_url)));
    }

    fn spawn_server(&self, role: &str, options: &str) -> Process {
        let mut command = self.command(&format!("{role} {options}"));
        command.args(["--amqp-url", &self.amqp_url, "--redis-url", &self.redis_url, "--store-url", &self.store_url]);
        Process::spawn(format!("flumen {role}"), &mut command)
    }

    /// Deploys a flow once every worker has joined, so that none of them misses its start.
    pub fn deploy_to_all(&self, flow: impl Display) {
        self.await_workers();
        self.deploy(flow);
    }

    /// Waits until as many workers have joined as are running. Leaves an idle flow of its own behind.
    pub fn await_workers(&self) {
        self.put("roll-call.yaml", ROLL_CALL);
        self.order("deploy roll-call.yaml");
        wait_for("the workers to join", || {
            let status = self.order("status roll-call --json").json();
            let joined = status["workers"].as_array().map_or(0, Vec::len);
            if joined == self.workers.len() { Ok(()) } else { Err(status.to_string()) }
        });
    }

    pub fn kill_worker(&mut self, index: usize) {
        self.workers[index].kill();
        self.ended.push(self.workers.remove(index));
    }

    /// Ends a worker with SIGTERM, which it must take well.
    pub fn retire_worker(&mut self, index: usize) {
        self.workers[index].signal(libc::SIGTERM);
        self.workers[index].finish().expect_code(0);
        self.ended.push(self.workers.remove(index));
    }

    pub fn kill_coordinator(&mut self) {
        let mut coordinator = self.coordinator.take().expect("a coordinator is running");
        coordinator.kill();
        self.ended.push(coordinator);
    }

    pub fn processes(&mut self) -> impl Iterator<Item = &mut Process> {
        self.coordinator.iter_mut().chain(&mut self.workers)
    }
}

const ROLL_CALL: &str = "
name: roll-call
processors:
  idle: { type: GenerateFlowFile, state: stopped, schedule: { every: 1 hour }, terminate: [success] }
";
