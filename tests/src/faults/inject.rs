//! The faults, and the cluster that they are done to.

use std::{ptr, thread::sleep, time::Duration};

use super::{Plan, ledger::Ledger};
use crate::{
    cluster::Cluster,
    net::Proxy,
    servers::{Broker, BrokerOptions, Redis},
    wait::wait_until,
};

const FLOW: &str = include_str!("flow.yaml");
const WORKERS: usize = 2;
const LONGER_THAN_A_LEASE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillWorker,
    KillCoordinator,
    KillBroker,
    /// Needs three nodes.
    KillBrokerNode,
    RedisEmpty,
    RedisOlderSnapshot,
    FrozenWorker,
    CutConnections,
    MemoryAlarm,
    DiskAlarm,
    /// Workers can consume but not publish, and then they and the broker are killed: whatever was acknowledged
    /// before its outputs were confirmed is gone.
    CrashUnderAlarm,
    /// No write of a Flumen process to a file succeeds, in the Store or in the output.
    FullDisk,
    ConsumerTimeout,
    Redeploy,
    /// SIGTERM, and a new worker.
    ReplaceWorker,
}

impl Fault {
    /// All that need no more than one node.
    pub const ON_ONE_NODE: [Self; 14] = [
        Self::KillWorker,
        Self::KillCoordinator,
        Self::KillBroker,
        Self::RedisEmpty,
        Self::RedisOlderSnapshot,
        Self::FrozenWorker,
        Self::CutConnections,
        Self::MemoryAlarm,
        Self::DiskAlarm,
        Self::CrashUnderAlarm,
        Self::FullDisk,
        Self::ConsumerTimeout,
        Self::Redeploy,
        Self::ReplaceWorker,
    ];

    pub(super) fn may_repeat_work(self) -> bool {
        !matches!(self, Self::Redeploy | Self::ReplaceWorker | Self::KillCoordinator)
    }
}

pub(super) struct Stage {
    pub cluster: Cluster,
    pub ledger: Ledger,
    pub broker: Broker,
    redis: Redis,
    /// One for each broker node, then one for Redis.
    proxies: Vec<Proxy>,
    random: fastrand::Rng,
    edition: usize,
}

impl Stage {
    pub fn set_up(plan: &Plan) -> Self {
        survive_file_size_limit();
        let broker = Broker::start(BrokerOptions { nodes: plan.broker_nodes, ..Default::default() });
        let redis = Redis::start();
        let proxies: Vec<_> = broker.ports().into_iter().chain([redis.port]).map(Proxy::to).collect();
        let ports: Vec<_> = proxies.iter().map(|proxy| proxy.port).collect();
        let (redis_port, broker_ports) = ports.split_last().expect("there are proxies");
        let mut cluster = Cluster::on(Broker::url_at(broker_ports, 0), Redis::url_at(*redis_port));
        if plan.sabotage {
            cluster.site.environment.push(("FLUMEN_SABOTAGE", "1".to_owned()));
        }
        let cluster = cluster.launch(WORKERS, "");
        cluster.await_workers();
        let random = fastrand::Rng::with_seed(plan.seed);
        let mut stage = Self { cluster, ledger: Ledger::open(), broker, redis, proxies, random, edition: 0 };
        stage.redeploy();
        stage.feed(1);
        wait_until("a file to pass before any fault", || {
            stage.ledger.collect(&stage.cluster);
            stage.ledger.missing().is_none()
        });
        stage
    }

    /// Feeds files at seeded intervals, so that what comes next finds them at different steps of the flow.
    pub fn feed(&mut self, files: usize) {
        for _ in 0..files {
            self.ledger.feed(&self.cluster);
            sleep(Duration::from_millis(self.random.u64(..150)));
        }
    }

    /// Does the fault while files are under way, and heals it.
    pub fn strike(&mut self, fault: Fault) {
        let worker = self.random.usize(..WORKERS);
        self.redis.take_snapshot();
        self.feed(6);
        match fault {
            Fault::KillWorker => {
                self.cluster.kill_worker(worker);
                self.feed(3);
                self.cluster.add_worker("");
            }
            Fault::ReplaceWorker => {
                self.cluster.retire_worker(worker);
                self.feed(3);
                self.cluster.add_worker("");
            }
            Fault::KillCoordinator => {
                self.cluster.kill_coordinator();
                self.feed(3);
                self.cluster.start_coordinator("");
            }
            Fault::KillBroker => {
                self.broker.kill();
                self.feed(3);
                self.broker.revive();
            }
            Fault::KillBrokerNode => self.lose_one_node(),
            Fault::RedisEmpty => self.redis.restart_empty(),
            Fault::RedisOlderSnapshot => self.redis.restart_from_snapshot(),
            Fault::FrozenWorker => {
                self.cluster.workers[worker].signal(libc::SIGSTOP);
                self.feed(3);
                sleep(LONGER_THAN_A_LEASE);
                self.feed(3);
                self.cluster.workers[worker].signal(libc::SIGCONT);
            }
            Fault::CutConnections => {
                // Any of the proxies, and at least one.
                let chosen = self.random.usize(1..1 << self.proxies.len());
                self.proxies.iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 == 1).for_each(|(_, it)| it.cut());
                self.feed(5);
                self.proxies.iter().for_each(Proxy::mend);
            }
            Fault::MemoryAlarm => self.alarm("set_vm_memory_high_watermark", "0.000001", "0.4"),
            Fault::DiskAlarm => self.alarm("set_disk_free_limit", "1000000GB", "50MB"),
            Fault::CrashUnderAlarm => self.crash_under_alarm(),
            Fault::FullDisk => {
                self.cluster.processes().for_each(|process| limit_file_size(process.id(), 0));
                self.feed(10);
                self.cluster.processes().for_each(|process| limit_file_size(process.id(), libc::RLIM_INFINITY));
            }
            Fault::ConsumerTimeout => self.time_consumers_out(),
            Fault::Redeploy => self.redeploy(),
        }
    }

    fn redeploy(&mut self) {
        self.edition += 1;
        // Every other edition moves a cut, so that queued data must follow its connection.
        let moved =
            FLOW.replace("to: lap, durable: true", "to: lap").replace("to: pack }", "to: pack, durable: true }");
        let flow = if self.edition.is_multiple_of(2) { &moved } else { FLOW };
        let options = format!("--param recorder={} --param edition={}", self.ledger.recorder.url(), self.edition);
        self.cluster.try_deploy(flow, &options).expect_code(0);
    }

    fn lose_one_node(&mut self) {
        self.broker.kill_node(self.random.usize(..self.broker.ports().len()));
        self.feed(3);
        wait_until("the two other nodes to carry the flow", || {
            self.ledger.collect(&self.cluster);
            self.ledger.missing().is_none()
        });
        self.broker.revive();
    }

    fn raise_alarm(&self, setting: &str, value: &str) {
        let raised = || self.broker.times_logged("resource limit alarm set");
        let before = raised();
        self.broker.control(0, &[setting, value]);
        wait_until("the broker's alarm", || raised() > before);
    }

    fn alarm(&mut self, setting: &str, alarming: &str, normal: &str) {
        self.raise_alarm(setting, alarming);
        self.feed(10);
        self.broker.control(0, &[setting, normal]);
    }

    fn crash_under_alarm(&mut self) {
        self.cluster.order("stop test/extract");
        wait_until("a backlog", || {
            self.feed(1);
            self.cluster.status().queued("lines") >= 60
        });
        self.raise_alarm("set_vm_memory_high_watermark", "0.000001");
        self.cluster.order("start test/extract");
        // Nothing that can be seen from outside says when the workers have taken the backlog.
        sleep(Duration::from_secs(3));
        (0..WORKERS).for_each(|_| self.cluster.kill_worker(0));
        self.broker.kill();
        self.broker.revive();
        (0..WORKERS).for_each(|_| self.cluster.add_worker(""));
    }

    /// A young bin holds its inputs for longer than this timeout.
    fn time_consumers_out(&mut self) {
        let timeouts = |broker: &Broker| broker.times_logged("timed out");
        self.set_consumer_timeout(10);
        let before = timeouts(&self.broker);
        wait_until("the broker to time a consumer out", || {
            self.feed(1);
            timeouts(&self.broker) > before
        });
        self.set_consumer_timeout(1_800_000);
    }

    fn set_consumer_timeout(&self, milliseconds: u64) {
        let change = format!("rpc:multicall(application, set_env, [rabbit, consumer_timeout, {milliseconds}]).");
        self.broker.control(0, &["eval", &change]);
        // Only a new channel reads the setting.
        for proxy in &self.proxies[..self.broker.ports().len()] {
            proxy.cut();
            proxy.mend();
        }
    }

    /// What someone needs who looks for the cause of a violation.
    pub fn evidence(&mut self) -> String {
        let status = self.cluster.try_status().map_or_else(|error| error, |status| status.0.to_string());
        let logs = self.cluster.processes().map(|process| process.log_tail());
        logs.chain([status]).collect::<Vec<_>>().join("\n")
    }
}

/// Makes a write past the limit fail, as on a full disk, instead of ending the process. Children inherit this.
#[expect(unsafe_code, reason = "the standard library cannot ignore a signal")]
pub fn survive_file_size_limit() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
}

/// Stands in for filling a file system, which would need root to mount one.
#[expect(unsafe_code, reason = "the standard library has no resource limits")]
pub fn limit_file_size(process: i32, bytes: libc::rlim_t) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` outlives the call, and null asks for no old value.
    let result = unsafe { libc::prlimit(process, libc::RLIMIT_FSIZE, &limit, ptr::null_mut()) };
    assert_eq!(result, 0, "limit the file size of process {process}: {}", std::io::Error::last_os_error());
}
