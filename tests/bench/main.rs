//! Times Flumen beside its baselines. `scripts/bench` builds and runs this.
//!
//! Flumen and its baseline take turns, so that a machine whose speed drifts treats both alike. Each figure is the
//! median of the runs. Wrong output ends the benchmark; a missed target does not.

mod amqp;
mod http;
mod input;
mod latency;
mod lineage;
mod report;
mod route;
mod rsyslog;
mod scale;

use std::{cell::OnceCell, path::PathBuf};

use clap::{Parser, ValueEnum};
use flumen_tests::{
    cluster::Cluster,
    servers::{Broker, BrokerOptions},
};

#[derive(Parser)]
struct Options {
    #[arg(required = true)]
    names: Vec<Name>,
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    #[arg(long, default_value_t = 1_000_000)]
    orders: usize,
    /// Time the baselines alone.
    #[arg(long)]
    baselines: bool,
    /// Where generated input is kept.
    #[arg(long)]
    cache: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    Route,
    RouteEmbedded,
    RouteCluster,
    Wire,
    Scale,
    Latency,
    Lineage,
    Http,
}

/// One benchmark's options, and its broker if it needs one.
struct Bench<'a> {
    options: &'a Options,
    broker: OnceCell<Broker>,
}

impl Bench<'_> {
    fn runs(&self) -> usize {
        self.options.runs.into()
    }

    fn times_flumen(&self) -> bool {
        !self.options.baselines
    }

    /// A fresh vhost for each run of Flumen.
    fn cluster(&self, run: usize, workers: usize) -> Cluster {
        let cluster = Cluster::on_broker(self.broker().url(run)).launch(workers, "");
        cluster.await_workers();
        cluster
    }

    fn baseline_amqp_url(&self) -> String {
        self.broker().url(self.runs() * 2)
    }

    /// It has two vhosts for each run, and one for the baseline.
    fn broker(&self) -> &Broker {
        let vhosts = self.runs() * 2 + 1;
        self.broker.get_or_init(|| Broker::start(BrokerOptions { vhosts, frugal: false, ..Default::default() }))
    }
}

fn main() {
    let options = Options::parse();
    println!("Each figure is the median of {} run(s), with the lowest and highest in brackets.", options.runs);
    for name in &options.names {
        let bench = Bench { options: &options, broker: OnceCell::new() };
        match name {
            Name::Route => {
                route::embedded(&bench);
                route::cluster(&bench);
            }
            Name::RouteEmbedded => route::embedded(&bench),
            Name::RouteCluster => route::cluster(&bench),
            Name::Wire => route::wire(&bench),
            Name::Scale => scale::run(&bench),
            Name::Latency => latency::run(&bench),
            Name::Lineage => lineage::run(&bench),
            Name::Http => http::run(&bench),
        }
    }
}
