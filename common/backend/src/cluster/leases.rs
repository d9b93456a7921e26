//! Who is alive, and who may run what must not run twice.

use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use flumen_storage::Member;
use prost::Message as _;
use redis::Script;

use super::redis::{Redis, timed_script};
use crate::LEASE;

static MEMBERS: LazyLock<Script> = LazyLock::new(|| {
    timed_script(
        "if ARGV[2] then
           redis.call('ZADD', KEYS[1], now + ARGV[1], ARGV[2])
           redis.call('HSET', KEYS[2], ARGV[2], ARGV[3])
         end
         for _, id in ipairs(redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', now)) do
           redis.call('ZREM', KEYS[1], id)
           redis.call('HDEL', KEYS[2], id)
         end
         return redis.call('HVALS', KEYS[2])",
    )
});

static TAKE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local held = {}
         for index, key in ipairs(KEYS) do
           local holder = redis.call('GET', key)
           held[index] = (not holder or holder == ARGV[1]) and 1 or 0
           if held[index] == 1 then redis.call('SET', key, ARGV[1], 'PX', ARGV[2]) end
         end
         return held",
    )
});

static RELEASE: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "for _, key in ipairs(KEYS) do if redis.call('GET', key) == ARGV[1] then redis.call('DEL', key) end end",
    )
});

impl Redis {
    fn lease_keys(&self, names: &[String]) -> Vec<String> {
        names.iter().map(|name| self.key(format_args!("lease:{name}"))).collect()
    }

    pub async fn members(&self, announce: Option<Member>) -> Result<Vec<Member>> {
        let mut script = MEMBERS.key(self.key("alive"));
        script.key(self.key("members")).arg(LEASE.as_millis() as u64);
        if let Some(member) = announce {
            script.arg(&member.id).arg(member.encode_to_vec());
        }
        let encoded: Vec<Vec<u8>> = self.script(&script).await?;
        let mut members = encoded.iter().map(|member| Member::decode(&member[..])).collect::<Result<Vec<_>, _>>()?;
        members.sort_by(|a, b| a.id.cmp(&b.id));
        Ok(members)
    }

    pub async fn lease(&self, holder: &str, names: &[String], lasts: Duration) -> Result<Vec<bool>> {
        self.script(TAKE.key(self.lease_keys(names)).arg(holder).arg(lasts.as_millis() as u64)).await
    }

    pub async fn release(&self, holder: &str, names: &[String], leave: bool) -> Result<()> {
        self.script::<()>(RELEASE.key(self.lease_keys(names)).arg(holder)).await?;
        if leave {
            self.run::<()>(redis::pipe().zrem(self.key("alive"), holder).hdel(self.key("members"), holder)).await?;
        }
        Ok(())
    }
}
