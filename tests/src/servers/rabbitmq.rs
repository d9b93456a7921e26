//! A private RabbitMQ of one node or several, with a port mapper of its own.

use std::{
    fmt::Write,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;

use super::{Certificates, PASSWORD};
use crate::{
    net::{free_port, is_listening},
    process::{Process, find_program},
    scratch_folder,
    wait::wait_until,
};

const VHOSTS_OF_SHARED_BROKER: usize = 64;

/// Erlang binds loopback only, and sleeps instead of spinning when it has nothing to do.
const ERLANG_FLAGS: &str = "+sbwt none +sbwtdcpu none +sbwtdio none -kernel inet_dist_use_interface {127,0,0,1}";

pub struct BrokerOptions<'a> {
    pub nodes: usize,
    /// With more than one node there is only the first.
    pub vhosts: usize,
    /// One scheduler for each node, instead of one for each core.
    pub frugal: bool,
    /// Makes the nodes speak TLS, and only that.
    pub tls: Option<&'a Certificates>,
}

impl Default for BrokerOptions<'_> {
    fn default() -> Self {
        Self { nodes: 1, vhosts: 1, frugal: true, tls: None }
    }
}

pub struct Broker {
    nodes: Vec<Node>,
    epmd_port: u16,
    frugal: bool,
    tls: bool,
    _epmd: Process,
    folder: TempDir,
}

struct Node {
    port: u16,
    distribution_port: u16,
    process: Option<Process>,
}

impl Broker {
    pub fn start(options: BrokerOptions) -> Self {
        let (folder, epmd_port) = (scratch_folder(), free_port());
        let mut command = Command::new(find_program(&["epmd"]));
        command.args(["-address", "127.0.0.1", "-port", &epmd_port.to_string()]);
        let mut epmd = Process::spawn("epmd", &mut command);
        epmd.await_ready(|_| is_listening(epmd_port));

        let node = |_| Node { port: free_port(), distribution_port: free_port(), process: None };
        let nodes = (0..options.nodes).map(node).collect();
        let mut broker =
            Self { nodes, epmd_port, frugal: options.frugal, tls: options.tls.is_some(), _epmd: epmd, folder };
        broker.write_settings(&options);
        broker.revive();
        if options.nodes > 1 {
            let members = "length(rabbit_nodes:all_running()).";
            wait_until("the nodes to join", || broker.control(0, &["eval", members]) == options.nodes.to_string());
        }
        broker
    }

    /// The port of a broker that all tests of this process share, and a vhost on it that nobody else has.
    pub fn shared_vhost() -> (u16, usize) {
        static BROKERS: Mutex<(Vec<Broker>, usize)> = Mutex::new((Vec::new(), 0));
        let (brokers, taken) = &mut *BROKERS.lock();
        let (index, vhost) = (*taken / VHOSTS_OF_SHARED_BROKER, *taken % VHOSTS_OF_SHARED_BROKER);
        if index == brokers.len() {
            brokers.push(Self::start(BrokerOptions { vhosts: VHOSTS_OF_SHARED_BROKER, ..Default::default() }));
        }
        *taken += 1;
        (brokers[index].nodes[0].port, vhost)
    }

    pub fn ports(&self) -> Vec<u16> {
        self.nodes.iter().map(|node| node.port).collect()
    }

    /// The URL of every node, separated by commas.
    pub fn url(&self, vhost: usize) -> String {
        let urls = Self::url_at(&self.ports(), vhost);
        if self.tls { urls.replace("amqp:", "amqps:").replace("127.0.0.1", "localhost") } else { urls }
    }

    /// The URL of a broker whose nodes are reached through `ports`.
    pub fn url_at(ports: &[u16], vhost: usize) -> String {
        let urls: Vec<_> =
            ports.iter().map(|port| format!("amqp://flumen:{PASSWORD}@127.0.0.1:{port}/v{vhost}")).collect();
        urls.join(",")
    }

    /// Runs `rabbitmqctl` on a node, and gives what it prints.
    pub fn control(&self, node: usize, arguments: &[&str]) -> String {
        let mut command = self.command("rabbitmqctl", node);
        command.arg("--quiet").args(arguments).env("RABBITMQ_CTL_ERL_ARGS", format!("+S 1:1 {ERLANG_FLAGS}"));
        Process::spawn("rabbitmqctl", &mut command).finish().expect_code(0).stdout.trim().to_owned()
    }

    pub fn version(&self) -> String {
        self.control(0, &["eval", "rabbit_misc:version()."]).replace('"', "")
    }

    /// How often the nodes that are running have logged `words`.
    pub fn times_logged(&self, words: &str) -> usize {
        self.nodes.iter().flat_map(|node| &node.process).map(|node| node.log().matches(words).count()).sum()
    }

    pub fn kill_node(&mut self, node: usize) {
        self.nodes[node].process = None;
    }

    pub fn kill(&mut self) {
        (0..self.nodes.len()).for_each(|node| self.kill_node(node));
    }

    /// Starts the nodes that are not running, together, since they may wait for each other.
    pub fn revive(&mut self) {
        let schedulers = if self.frugal { "+S 1:1 +SDcpu 1:1" } else { "" };
        // The tick is how often a channel looks for deliveries that are past `consumer_timeout`.
        let flags = format!("{ERLANG_FLAGS} {schedulers} -start_epmd false -rabbit channel_tick_interval 1000");
        for index in 0..self.nodes.len() {
            if self.nodes[index].process.is_none() {
                let mut command = self.command("rabbitmq-server", index);
                // With this the script becomes the Erlang machine, so the node is gone once its process is.
                command.env("RUNNING_UNDER_SYSTEMD", "true").env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", &flags);
                self.nodes[index].process = Some(Process::spawn(node_name(index), &mut command));
            }
        }
        for process in self.nodes.iter_mut().flat_map(|node| &mut node.process) {
            // The banner's last words, which unlike a log line are never dropped in a burst.
            process.await_ready(|node| node.log().contains(" completed with "));
        }
    }

    fn command(&self, script: &str, node: usize) -> Command {
        let folder = self.folder.path();
        let mut command = Command::new(scripts_folder().join(script));
        command.current_dir(folder).env("HOME", folder).env("LC_ALL", "C.UTF-8");
        command.env("ERL_EPMD_ADDRESS", "127.0.0.1").env("ERL_EPMD_PORT", self.epmd_port.to_string());
        command.env("RABBITMQ_NODENAME", node_name(node)).env("RABBITMQ_LOGS", "-");
        command.env("RABBITMQ_DIST_PORT", self.nodes[node].distribution_port.to_string());
        command.env("RABBITMQ_CONFIG_FILE", folder.join(format!("node{node}.conf")));
        for (variable, name) in [
            ("RABBITMQ_CONF_ENV_FILE", "absent.conf"),
            ("RABBITMQ_ADVANCED_CONFIG_FILE", "absent.config"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "plugins"),
            ("RABBITMQ_MNESIA_BASE", "data"),
            ("RABBITMQ_LOG_BASE", "logs"),
        ] {
            command.env(variable, folder.join(name));
        }
        command
    }

    fn write_settings(&self, options: &BrokerOptions) {
        let path = |name: &str| self.folder.path().join(name);
        let write = |name: &str, text: &str| fs::write(path(name), text).expect("write RabbitMQ's settings");
        write("plugins", "[].");
        write(".erlang.cookie", &format!("COOKIE{}", fastrand::u128(..)));
        fs::set_permissions(path(".erlang.cookie"), fs::Permissions::from_mode(0o400)).expect("protect the cookie");

        let mut common = format!("default_user = flumen\ndefault_pass = {PASSWORD}\ndefault_vhost = v0\n");
        if options.nodes > 1 {
            common += "cluster_formation.peer_discovery_backend = classic_config\n";
            for node in 0..options.nodes {
                writeln!(common, "cluster_formation.classic_config.nodes.{node} = {}", node_name(node)).expect("text");
            }
        } else {
            write("definitions.json", &definitions(options.vhosts));
            writeln!(common, "load_definitions = {}", path("definitions.json").display()).expect("text");
        }
        for (index, Node { port, .. }) in self.nodes.iter().enumerate() {
            let listener = match options.tls {
                None => format!("listeners.tcp.1 = 127.0.0.1:{port}"),
                Some(Certificates { authority, certificate, key, .. }) => format!(
                    "listeners.tcp = none\nlisteners.ssl.1 = 127.0.0.1:{port}\nssl_options.verify = verify_none\n\
                     ssl_options.cacertfile = {}\nssl_options.certfile = {}\nssl_options.keyfile = {}",
                    authority.display(),
                    certificate.display(),
                    key.display()
                ),
            };
            write(&format!("node{index}.conf"), &format!("{common}{listener}\n"));
        }
    }
}

fn node_name(index: usize) -> String {
    format!("rabbit{index}@localhost")
}

fn definitions(vhosts: usize) -> String {
    let names = || (0..vhosts).map(|vhost| format!("v{vhost}"));
    let permit = |vhost| json!({"user": "flumen", "vhost": vhost, "configure": ".*", "write": ".*", "read": ".*"});
    let definitions = json!({
        "users": [{"name": "flumen", "password": PASSWORD, "tags": ""}],
        "vhosts": names().map(|name| json!({"name": name})).collect::<Vec<_>>(),
        "permissions": names().map(permit).collect::<Vec<_>>(),
    });
    definitions.to_string()
}

/// Packages put a wrapper on `PATH` that changes the user or the home folder. This finds the scripts behind it.
fn scripts_folder() -> PathBuf {
    let on_path = find_program(&["rabbitmqctl"]);
    let folder = on_path.parent().unwrap_or(Path::new("/"));
    let mut behind = ["../lib/rabbitmq/sbin", "../lib/rabbitmq/bin"].into_iter().map(|path| folder.join(path));
    behind.find(|folder| folder.join("rabbitmq-server").is_file()).unwrap_or(folder.to_owned())
}
