//! The calls to another program's Redis. All of them only read.

use std::sync::Arc;

use redis::{FromRedisValue, Value};

use crate::jobs::steps::deadline;
use crate::redis::{
    Access, Call, Credentials, Endpoint, Options, Redis, Result, Scan, ScratchKeys, parse,
};

/// Entries asked for from one key at a time. Redis sends a compact key whole, whatever is asked.
const ENTRIES_PER_PAGE: usize = 128;

pub struct SourceServer(Arc<Redis>);

/// A key, with its type as `TYPE` names it. That is "none" if the key has gone.
pub struct TypedKey<'a> {
    pub name: &'a str,
    pub kind: String,
}

impl SourceServer {
    pub fn new(url: &str, options: Options) -> anyhow::Result<Self> {
        let endpoint = Endpoint::parse(url, &Credentials::default())?;
        Ok(Self(Redis::new(endpoint, options, ScratchKeys::new("tallybit:"))))
    }

    pub async fn scan(&self, pattern: String) -> Result<Scan> {
        Ok(Scan::start(&self.0, pattern, deadline()).await?)
    }

    pub async fn with_types<'a>(&self, names: &[&'a str]) -> Result<Vec<TypedKey<'a>>> {
        let kinds = self.ask(names.iter().map(|name| self.0.command("TYPE", name))).await?;
        Ok(names.iter().zip(kinds).map(|(name, kind)| TypedKey { name, kind }).collect())
    }

    /// Up to `length` bytes of each string, so that a huge one costs no memory.
    pub async fn string_starts(
        &self,
        keys: &[&TypedKey<'_>],
        length: usize,
    ) -> Result<Vec<Vec<u8>>> {
        let start = |key: &&TypedKey| self.0.command("GETRANGE", key.name).arg(0).arg(length - 1);
        self.ask(keys.iter().map(start)).await
    }

    /// Goes through Hashes, Sets and Sorted sets, a page at a time. `visit` gets the position of a
    /// key, and one of its fields and the value, or one of its members. An entry may come twice.
    pub async fn visit_entries(
        &self,
        keys: &[&TypedKey<'_>],
        mut visit: impl FnMut(usize, &[u8], &[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut cursors: Vec<(usize, u64)> =
            (0..keys.len()).map(|position| (position, 0)).collect();
        while !cursors.is_empty() {
            let calls = cursors.iter().map(|&(position, cursor)| {
                let command = match keys[position].kind.as_str() {
                    "hash" => "HSCAN",
                    "zset" => "ZSCAN",
                    _ => "SSCAN",
                };
                self.0
                    .command(command, keys[position].name)
                    .arg(cursor)
                    .arg("COUNT")
                    .arg(ENTRIES_PER_PAGE)
            });
            let pages: Vec<(u64, Vec<Vec<u8>>)> = self.ask(calls).await?;
            for ((position, _), (cursor, items)) in
                std::mem::take(&mut cursors).into_iter().zip(pages)
            {
                let items_per_entry = if keys[position].kind == "set" { 1 } else { 2 };
                for entry in items.chunks(items_per_entry) {
                    visit(position, &entry[0], entry.get(1).map_or(&[], Vec::as_slice))?;
                }
                cursors.extend((cursor != 0).then_some((position, cursor)));
            }
        }
        Ok(())
    }

    /// For each key and member, whether that Set or Sorted set has the member now.
    pub async fn has_members(&self, members: &[(String, &str)]) -> Result<Vec<bool>> {
        let of_keys = || members.chunk_by(|first, second| first.0 == second.0);
        let names: Vec<_> = of_keys().map(|of_key| of_key[0].0.as_str()).collect();
        let keys = self.with_types(&names).await?;
        let calls = keys.iter().zip(of_keys()).flat_map(|(key, of_key)| {
            let command = if key.kind == "zset" { "ZSCORE" } else { "SISMEMBER" };
            of_key.iter().map(move |(_, member)| self.0.command(command, key.name).arg(member))
        });
        let replies: Vec<Value> = self.ask(calls).await?;
        Ok(replies.iter().map(|reply| !matches!(reply, Value::Nil | Value::Int(0))).collect())
    }

    async fn ask<T: FromRedisValue>(&self, calls: impl Iterator<Item = Call>) -> Result<Vec<T>> {
        let replies = self.0.run(Access::Read, calls.collect(), deadline()).await;
        replies.into_iter().map(|reply| Ok(parse(reply?)?)).collect()
    }
}
