//! One command or script call.

use redis::{Arg, Cmd, ToRedisArgs};
use serde::Serialize;

use super::channel::Channel;
use super::script::Script;
use super::slot::Slot;

/// A script's keys follow `EVALSHA`, the hash and their count.
const FIRST_KEY: usize = 3;

/// Enough for most arguments, so that their buffers need not grow.
const ARGUMENT_BYTES_EXPECTED: usize = 1_024;

/// Which server may take a call, and whether the call may be sent again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// It is sent again only if Redis says that it did not run.
    Write,
    /// A write that does no harm if it runs twice, or if a failover loses it.
    RepeatableWrite,
    /// The primary answers it.
    Read,
    /// A replica may answer it.
    ReplicaRead,
}

pub struct Call {
    /// The name of the command or script, which is all that a log may show: keys hold ids.
    pub(super) name: &'static str,
    pub(super) slot: Slot,
    pub(super) command: Cmd,
    /// Without one, the call travels with ordinary reads or writes.
    pub(super) channel: Option<Channel>,
    pub(super) script: Option<&'static Script>,
    /// Positions among the script's keys, from 0.
    pub(super) optional_keys: Vec<usize>,
    /// Whether it joins the operations of several callers, which could also go one by one. A moving
    /// slot's refusal is then its result at once.
    pub(super) is_divisible: bool,
}

impl Call {
    pub(super) fn command(slot: Slot, name: &'static str, key: impl ToRedisArgs) -> Self {
        Self::keyless(slot, name).arg(key)
    }

    /// A command without a key, for the server that holds `slot`.
    pub(super) fn keyless(slot: Slot, name: &'static str) -> Self {
        Self::new(slot, name, redis::cmd(name))
    }

    fn new(slot: Slot, name: &'static str, command: Cmd) -> Self {
        Self {
            name,
            slot,
            command,
            channel: None,
            script: None,
            optional_keys: Vec::new(),
            is_divisible: false,
        }
    }

    pub fn script(slot: Slot, script: &'static Script, keys: &[impl AsRef<str>]) -> Self {
        let mut command =
            Cmd::with_capacity(keys.len() + 8, keys.len() * 48 + ARGUMENT_BYTES_EXPECTED);
        command.arg("EVALSHA").arg(&script.hash).arg(keys.len());
        for key in keys {
            command.arg(key.as_ref());
        }
        Self { script: Some(script), ..Self::new(slot, script.name, command) }
    }

    /// Picks the connection. Calls that are sent together all take that of the first.
    pub fn channel(self, channel: Channel) -> Self {
        Self { channel: Some(channel), ..self }
    }

    pub fn arg(mut self, argument: impl ToRedisArgs) -> Self {
        self.command.arg(argument);
        self
    }

    /// Adds an argument for `cmsgpack.unpack`. Lua reads integers as doubles, and cannot read bytes.
    pub fn packed(self, argument: &impl Serialize) -> Self {
        self.arg(message_pack(argument))
    }

    /// Adds a list's items in MessagePack, without the list around them. `cmsgpack.unpack` returns
    /// them as so many values, in a fraction of the time that it takes to fill a table. `None` has
    /// no items.
    pub fn unrolled(self, list: &impl Serialize) -> Self {
        let packed = message_pack(list);
        let mut items = packed.as_slice();
        let header = rmp::decode::read_array_len(&mut items);
        debug_assert!(header.is_ok() || items.is_empty(), "it is a list, or `None`");
        self.arg(items)
    }

    /// Marks the keys, by position, that the script can do without if they do not exist. Such a key
    /// may reach it as its first key, named again.
    pub fn optional_keys(mut self, positions: impl IntoIterator<Item = usize>) -> Self {
        self.optional_keys.extend(positions);
        self
    }

    pub(super) fn is_script(&self) -> bool {
        self.script.is_some()
    }

    /// An `EXISTS` for each optional key.
    pub(super) fn key_searches(&self) -> Vec<Self> {
        let words = self.words();
        let search = |key: &[u8]| Self::command(self.slot, "EXISTS", key);
        self.optional_keys.iter().map(|position| search(words[FIRST_KEY + position])).collect()
    }

    /// The script's command, with the first key in the place of each of `absent_keys`. With its
    /// source it is an `EVAL`, which also caches the script on whichever server runs it.
    pub(super) fn rewritten(&self, with_source: bool, absent_keys: &[usize]) -> Cmd {
        let mut words = self.words();
        if with_source && let Some(script) = self.script {
            words[0] = b"EVAL";
            words[1] = script.source.as_bytes();
        }
        for position in absent_keys {
            words[FIRST_KEY + position] = words[FIRST_KEY];
        }
        let mut command = Cmd::new();
        for word in words {
            command.arg(word);
        }
        command
    }

    fn words(&self) -> Vec<&[u8]> {
        let words = self.command.args_iter().filter_map(|argument| match argument {
            Arg::Simple(bytes) => Some(bytes),
            _ => None,
        });
        words.collect()
    }
}

fn message_pack(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(ARGUMENT_BYTES_EXPECTED);
    rmp_serde::encode::write_named(&mut bytes, value).expect("script arguments are plain data");
    bytes
}
