//! Somewhere for a backend to keep its data.

use std::{path::PathBuf, sync::Arc, time::Duration};

use flumen_backend::{Backend, ClusterOptions, Embedded, Retention};
use flumen_tests::{RUNTIME, cluster::Cluster, rig, scratch_folder};

pub struct Place {
    pub folder: tempfile::TempDir,
    /// The URLs of the broker, Redis and the Store, or nothing for the embedded backend.
    pub urls: Vec<String>,
    pub cluster: Option<Cluster>,
}

impl Place {
    pub fn new(backend: rig::Backend) -> Self {
        let cluster = matches!(backend, rig::Backend::Cluster).then(Cluster::on_shared_broker);
        let urls =
            cluster.iter().flat_map(|c| [c.amqp_url.clone(), c.redis_url.clone(), c.store_url.clone()]).collect();
        Self { folder: scratch_folder(), urls, cluster }
    }

    pub fn open(&self) -> Arc<dyn Backend> {
        open(self.folder.path().join("data"), &self.urls)
    }

    pub fn blobs(&self) -> usize {
        let folder = self.cluster.as_ref().map_or(self.folder.path().join("data"), |cluster| cluster.path("store"));
        std::fs::read_dir(folder.join("blobs")).unwrap().count()
    }
}

pub fn open(data: PathBuf, urls: &[String]) -> Arc<dyn Backend> {
    let [amqp_url, redis_url, store_url] = match urls {
        [] => return Embedded::open_with(&data, RETENTION).unwrap(),
        _ => std::array::from_fn(|index| urls[index].clone()),
    };
    let options = ClusterOptions { amqp_url, redis_url, store_url, retention: Some(RETENTION) };
    RUNTIME.block_on(flumen_backend::Cluster::connect(options)).unwrap()
}

const RETENTION: Retention = Retention { content_age: Duration::from_millis(100), ..Retention::FOREVER };
