//! Runs the `flumen` binary from outside, as its users do, on private servers.
//!
//! Every server binds loopback on a free port and keeps its data in a scratch folder. Whatever goes wrong here
//! panics, and a panic prints the logs of the processes that it unwinds past. The servers' programs are taken from
//! `PATH`, where `scripts/services.sh` puts them.

pub mod cluster;
pub mod faults;
pub mod files;
pub mod flow;
pub mod http;
mod janitor;
pub mod net;
pub mod orders;
pub mod process;
pub mod rig;
pub mod scenarios;
pub mod servers;
pub mod site;
pub mod wait;

use std::sync::LazyLock;

pub use janitor::scratch_folder;
use tokio::runtime::Runtime;

/// Runs the few parts of the harness that are asynchronous: HTTP, AMQP and the proxy.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    // An error only says that a provider is there already.
    #[expect(deprecated, reason = "ring is the one provider of this workspace")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Runtime::new().expect("start the runtime")
});
