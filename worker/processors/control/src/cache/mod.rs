//! Typed records in the flow's cache, and the processors that use it as a map.

pub mod detect_duplicate;
pub mod fetch;
pub mod put;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flumen_processor::{CacheWrite, Cached, Context, Error, Properties, Service, ServiceApi, ServiceDescriptor};
use prost::Message;

pub static SERVICE: ServiceDescriptor = ServiceDescriptor {
    name: "MapCacheClientService",
    summary: "Names a separate set of keys in the flow's built-in cache.",
    details: "\
The cache is durable, belongs to one flow and is shared by all its workers. There is no server to set up, so NiFi's \
host, port and timeout properties do not exist, and no entry is evicted to make room. Processors that name the same \
service see the same keys. The service's path is its identity: under a new one it starts empty.",
    properties: <()>::specs,
    dynamic: None,
    build: |setup| Some(Arc::new(NameSpace(setup.environment.path.to_owned()))),
};

pub struct NameSpace(String);

impl ServiceApi for NameSpace {
    const NAME: &'static str = "map cache";
}

/// The first byte of every record.
const FORMAT_VERSION: u8 = 1;
/// Each lost race means that another worker has got on, so this is only reached under heavy contention.
const MAX_ATTEMPTS: usize = 50;

/// What PutDistributedMapCache and DetectDuplicate store.
#[derive(Clone, Message)]
pub struct Entry {
    #[prost(bytes = "bytes", tag = 1)]
    pub value: Bytes,
    /// The salt of the visit that wrote it.
    #[prost(fixed64, tag = 2)]
    pub visit: u64,
}

/// A record to store, and for how long.
pub type Change<R> = Option<(R, Option<Duration>)>;

/// The keys of one kind of record in one name space.
pub struct Table {
    prefix: String,
}

fn decode<R: Message + Default>(cached: &Cached) -> Result<Option<R>, Error> {
    let decode = |bytes: &Bytes| match bytes.first() {
        Some(&FORMAT_VERSION) => {
            R::decode(bytes.slice(1..)).map_err(|error| Error::failed(format!("a cache entry is damaged: {error}")))
        }
        _ => Err(Error::unavailable("a cache entry was written by a newer Flumen; upgrade this worker")),
    };
    cached.value.as_ref().map(decode).transpose()
}

impl Table {
    pub fn new(kind: &str, space: &str) -> Self {
        Self { prefix: format!("{kind}:{}:{space}:", space.len()) }
    }

    pub fn shared(kind: &str, service: &Option<Service<NameSpace>>) -> Self {
        Self::new(kind, service.as_ref().map_or("", |service| service.0.0.as_str()))
    }

    fn qualified<'k>(&self, keys: impl Iterator<Item = &'k str>) -> Vec<String> {
        keys.map(|key| [&self.prefix, key].concat()).collect()
    }

    pub async fn read<R: Message + Default>(&self, keys: &[&str], cx: &Context) -> Result<Vec<Option<R>>, Error> {
        cx.cache.read(&self.qualified(keys.iter().copied())).await?.iter().map(decode).collect()
    }

    /// Changes each of the distinct keys atomically, and gives what `decide` last said of each. It is asked again, with
    /// the key's index, when somebody else wrote in between.
    pub async fn update<R: Message + Default, T>(
        &self,
        keys: &[&str],
        cx: &Context,
        mut decide: impl FnMut(usize, Option<R>) -> (Change<R>, T),
    ) -> Result<Vec<T>, Error> {
        let mut results: Vec<Option<T>> = keys.iter().map(|_| None).collect();
        let mut open: Vec<usize> = (0..keys.len()).collect();
        for _ in 0..MAX_ATTEMPTS {
            let names = self.qualified(open.iter().map(|&index| keys[index]));
            let found = cx.cache.read(&names).await?;
            let (mut writes, mut writers) = (Vec::new(), Vec::new());
            for ((index, key), cached) in open.into_iter().zip(names).zip(found) {
                let (change, result) = decide(index, decode(&cached)?);
                results[index] = Some(result);
                if let Some((record, lifetime)) = change {
                    let mut bytes = vec![FORMAT_VERSION];
                    record.encode(&mut bytes).map_err(Error::failed)?;
                    writes.push(CacheWrite { key, stamp: cached.stamp, value: Some(bytes.into()), lifetime });
                    writers.push(index);
                }
            }
            let written = if writes.is_empty() { Vec::new() } else { cx.cache.write(writes).await? };
            open = writers.into_iter().zip(written).filter(|(_, is_written)| !is_written).map(|it| it.0).collect();
            if open.is_empty() {
                return Ok(results.into_iter().flatten().collect());
            }
        }
        Err(Error::unavailable("too many workers are changing one cache entry at once"))
    }
}
