//! The connection to Redis, directly or through Sentinel. Nothing in Redis is the only copy of anything.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use redis::aio::MultiplexedConnection;
use redis::sentinel::{SentinelClient, SentinelNodeConnectionInfo, SentinelServerType};
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, IntoConnectionInfo, Pipeline, RedisResult, ScriptInvocation,
};

use super::address::without_secrets;

const TIMEOUT: Duration = Duration::from_secs(2);

pub struct Redis {
    shown: String,
    namespace: String,
    link: tokio::sync::Mutex<(Finder, Option<MultiplexedConnection>)>,
}

enum Finder {
    Direct(Client),
    Sentinel(SentinelClient),
}

/// Reads `redis+sentinel://[user][:password@]host:port,host:port/MASTER[/database]`. The credentials are the master's;
/// `?sentinel_password=` gives the sentinels'.
fn sentinel(scheme: &str, rest: &str) -> Option<SentinelClient> {
    let (credentials, place) =
        rest.rsplit_once('@').map_or((String::new(), rest), |(who, place)| (format!("{who}@"), place));
    let (place, sentinel_credentials) = place
        .split_once("?sentinel_password=")
        .map_or((place, String::new()), |(place, password)| (place, format!(":{password}@")));
    let (hosts, path) = place.split_once('/')?;
    let (master, database) = path.split_once('/').unwrap_or((path, "0"));
    let settings = format!("redis://{credentials}master/{database}").into_connection_info().ok()?;
    let mut node = SentinelNodeConnectionInfo::default().set_redis_connection_info(settings.redis_settings().clone());
    if scheme == "rediss" {
        node = node.set_tls_mode(redis::TlsMode::Secure);
    }
    let sentinels = hosts.split(',').map(|host| format!("{scheme}://{sentinel_credentials}{host}")).collect();
    SentinelClient::build(sentinels, master, Some(node), SentinelServerType::Master).ok()
}

impl Redis {
    pub fn new(url: &str, namespace: &str) -> Result<Self> {
        let shown = without_secrets(url);
        let finder = match url.split_once("+sentinel://") {
            Some((scheme, rest)) => sentinel(scheme, rest).map(Finder::Sentinel),
            None => Client::open(url).ok().map(Finder::Direct),
        };
        let finder = finder.with_context(|| {
            format!("{shown} is not a Redis URL like redis://host:6379 or redis+sentinel://host:26379/master")
        })?;
        Ok(Self { shown, namespace: namespace.to_owned(), link: (finder, None).into() })
    }

    /// A key of this cluster. The braces keep all of them in one slot, as scripts need.
    pub fn key(&self, name: impl std::fmt::Display) -> String {
        format!("{{{}}}:{name}", self.namespace)
    }

    async fn connection(&self) -> Result<MultiplexedConnection> {
        let connecting = async {
            let (finder, connection) = &mut *self.link.lock().await;
            if let Some(connection) = connection {
                return Ok(connection.clone());
            }
            let config =
                AsyncConnectionConfig::new().set_connection_timeout(Some(TIMEOUT)).set_response_timeout(Some(TIMEOUT));
            let opened = match finder {
                Finder::Direct(client) => client.get_multiplexed_async_connection_with_config(&config).await?,
                Finder::Sentinel(client) => client.get_async_connection_with_config(&config).await?,
            };
            RedisResult::Ok(connection.insert(opened).clone())
        };
        let cannot_reach = |cause: String| anyhow!("cannot reach Redis at {}: {cause}", self.shown);
        let connected =
            tokio::time::timeout(2 * TIMEOUT, connecting).await.map_err(|_| cannot_reach("no answer".into()))?;
        connected.map_err(|error| cannot_reach(error.to_string()))
    }

    /// After any failure the next command connects anew, and so finds the master again.
    async fn checked<T>(&self, result: RedisResult<T>) -> Result<T> {
        if result.is_err() {
            self.link.lock().await.1 = None;
        }
        result.map_err(|error| anyhow!("Redis at {} failed: {error}", self.shown))
    }

    pub async fn run<T: FromRedisValue>(&self, pipeline: &Pipeline) -> Result<T> {
        self.checked(pipeline.query_async(&mut self.connection().await?).await).await
    }

    pub async fn script<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T> {
        self.checked(script.invoke_async(&mut self.connection().await?).await).await
    }
}

/// Starts a script with `now`, in milliseconds by Redis's clock, which all workers then share.
pub fn timed_script(body: &str) -> redis::Script {
    redis::Script::new(&format!(
        "local time = redis.call('TIME')\nlocal now = time[1] * 1000 + math.floor(time[2] / 1000)\n{body}"
    ))
}
