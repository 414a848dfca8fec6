//! Decides from each reply whether its call may be sent again.
//!
//! The redis crate's Cluster client is not used, because it sends a command again after a lost reply.

use std::sync::Arc;

use redis::{Cmd, ServerError, Value};
use tokio::time::Instant;

use super::call::Call;
use super::error::{CallError, Cause, Detail, Result};
use super::node::Node;
use super::sharding::Sharding;
use super::topology::Topology;

/// A call goes again at once until it has been turned away this often, which allows for two
/// redirects.
const REFUSALS_WITHOUT_PAUSE: u32 = 3;

/// The errors with which a server refuses a script whatever its keys are.
const SCRIPT_REFUSALS: [&str; 5] = ["OOM", "MISCONF", "NOREPLICAS", "READONLY", "MASTERDOWN"];

/// A call that has no final result yet.
pub struct PendingCall {
    /// Its place among the caller's calls.
    pub position: usize,
    pub call: Call,
    pub redirect: Option<Redirect>,
    /// Set after a replica has failed to answer it.
    pub primary_only: bool,
    refusals: u32,
    /// When the last try left, if it got `NOSCRIPT`.
    missed_script_at: Option<Instant>,
    /// How many tries in a row have got `NOSCRIPT`.
    script_misses: u32,
    optional_keys: OptionalKeys,
}

/// What is known of a call's optional keys.
enum OptionalKeys {
    Named,
    /// A moving slot has refused the call, perhaps only for these keys.
    ToBeSearched,
    /// The positions of those that neither node had.
    Absent(Vec<usize>),
}

/// Where a Cluster node has sent a call.
pub struct Redirect {
    pub node: Arc<Node>,
    /// After `ASK` the slot is still on its way, and the node takes the call only after `ASKING`.
    asking: bool,
}

/// What a reply means for its call.
pub enum Next {
    Done(Result<Value>),
    /// It is safe to send again. If it is not sent again, the cause is its result.
    Again(Cause),
    /// It did not run, but some of its operations may if each is sent alone.
    Divide(Cause),
}

impl PendingCall {
    pub fn new(position: usize, call: Call) -> Self {
        Self {
            position,
            call,
            redirect: None,
            primary_only: false,
            refusals: 0,
            missed_script_at: None,
            script_misses: 0,
            optional_keys: OptionalKeys::Named,
        }
    }

    /// The command for the next try, which goes to `node`.
    pub fn command_for(&self, node: &Node) -> Cmd {
        let with_source = self
            .missed_script_at
            .is_some_and(|missed_at| node.sent_scripts.claim(self.call.name, missed_at));
        match &self.optional_keys {
            OptionalKeys::Absent(positions) => self.call.rewritten(with_source, positions),
            _ if with_source => self.call.rewritten(true, &[]),
            _ => self.call.command.clone(),
        }
    }

    /// For a try that left at `sent_at`. If it followed a source that `node` has refused, this
    /// returns that refusal in place of its `NOSCRIPT`.
    pub fn share_refusal(&self, reply: Value, node: &Node, sent_at: Instant) -> Value {
        let (Some(_), Value::ServerError(error)) = (self.missed_script_at, &reply) else {
            return reply;
        };
        let script = self.call.name;
        if error.code() == "NOSCRIPT" {
            let refusal = node.sent_scripts.refusal_since(script, sent_at);
            return refusal.map_or(reply, Value::ServerError);
        }
        if SCRIPT_REFUSALS.contains(&error.code()) && !is_from_inside_a_script(error) {
            node.sent_scripts.note_refusal(script, error);
        }
        reply
    }

    /// Counts a try that left at `sent_at`. A first `NOSCRIPT` is no refusal.
    pub fn note_try(&mut self, sent_at: Instant, next: &Next) {
        let lacked_script = matches!(next, Next::Again(cause) if cause.is_missing_script());
        self.missed_script_at = lacked_script.then_some(sent_at);
        self.script_misses = if lacked_script { self.script_misses + 1 } else { 0 };
        if self.script_misses != 1 {
            self.refusals += 1;
        }
    }

    pub fn needs_pause(&self) -> bool {
        let is_on_its_way = self.needs_asking() || self.script_misses == 1;
        self.refusals >= REFUSALS_WITHOUT_PAUSE && !is_on_its_way
    }

    pub fn needs_key_search(&self) -> bool {
        matches!(self.optional_keys, OptionalKeys::ToBeSearched)
    }

    /// `is_absent` has an answer for each optional key.
    pub fn leave_out_keys(&mut self, is_absent: impl Iterator<Item = bool>) {
        let answers = self.call.optional_keys.iter().zip(is_absent);
        let absent = answers.filter(|(_, is_absent)| *is_absent).map(|(&position, _)| position);
        self.optional_keys = OptionalKeys::Absent(absent.collect());
    }

    pub fn needs_asking(&self) -> bool {
        self.redirect.as_ref().is_some_and(|redirect| redirect.asking)
    }

    /// A write goes again only if Redis says that it did not run.
    pub fn after_write(&mut self, reply: Result<Value>, node: &Node, topology: &Topology) -> Next {
        match reply {
            Ok(Value::ServerError(error)) => self.after_error(&error, node, topology),
            reply => Next::Done(reply),
        }
    }

    /// A read or a repeatable write can also go again after a broken connection or a failover.
    pub fn after_primary_read(
        &mut self,
        reply: Result<Value>,
        node: &Node,
        topology: &Topology,
    ) -> Next {
        let error = match self.after_write(reply, node, topology) {
            Next::Done(Err(error)) => error,
            next => return next,
        };
        match error.cause() {
            cause @ Cause::Disconnected(_) => Next::Again(cause.clone()),
            Cause::Demoted => {
                self.redirect = None;
                topology.request_refresh();
                Next::Again(Cause::Demoted)
            }
            _ => Next::Done(Err(error.into_not_applied())),
        }
    }

    /// A read that a replica does not answer goes to the primary.
    pub fn after_replica_read(
        &mut self,
        reply: Result<Value>,
        replica: &Node,
        topology: &Topology,
    ) -> Next {
        let cause = match self.after_write(reply, replica, topology) {
            Next::Again(cause) => cause,
            Next::Done(Err(error)) if !matches!(error.cause(), Cause::WrongType) => {
                replica.avoid_for_a_while();
                error.cause().clone()
            }
            done => return done,
        };
        self.primary_only = true;
        Next::Again(cause)
    }

    /// Redis 7.0 does not say which of a script's commands the user may not run, as later ones do.
    fn denial_in_script(&self, details: &str) -> Option<Cause> {
        let script = self.call.script.filter(|_| details.contains("can't run this command"))?;
        let command = script.failed_command(details)?.to_lowercase();
        let detail = Detail(format!("the user has no permissions to run the '{command}' command"));
        Some(Cause::Refused("NOPERM".to_owned(), detail))
    }

    fn after_error(&mut self, error: &ServerError, node: &Node, topology: &Topology) -> Next {
        let cause = Cause::from(error);
        let details = error.details().unwrap_or_default();
        // Scripts do not roll back.
        if is_from_inside_a_script(error) {
            let cause = self.denial_in_script(details).unwrap_or(cause);
            return Next::Done(Err(CallError::OutcomeUnknown(cause)));
        }
        if matches!(cause, Cause::MixedSlots) {
            topology.set_sharding(Sharding::BehindEndpoint);
            return Next::Done(Err(cause.into()));
        }
        self.optional_keys.renew(error.code(), &self.call);
        match error.code() {
            "NOSCRIPT" if self.call.is_script() => Next::Again(cause),
            code @ ("MOVED" | "ASK") if topology.is_cluster() => {
                self.redirect = redirect_target(details).map(|(host, port)| Redirect {
                    node: topology.node(node, host, port),
                    asking: code == "ASK",
                });
                topology.request_refresh();
                Next::Again(cause)
            }
            "MOVED" | "ASK" => Next::Done(Err(Cause::cluster_node().into())),
            "TRYAGAIN" if self.call.is_divisible => Next::Divide(cause),
            code @ ("READONLY" | "TRYAGAIN" | "CLUSTERDOWN" | "LOADING" | "MASTERDOWN") => {
                if code == "READONLY" {
                    node.reconnect();
                }
                self.redirect = None;
                topology.request_refresh();
                Next::Again(cause)
            }
            "WRONGTYPE" => Next::Done(Err(Cause::WrongType.into())),
            "OOM" | "BUSY" | "NOAUTH" | "NOPERM" | "MISCONF" | "NOREPLICAS" => {
                Next::Done(Err(cause.into()))
            }
            _ => Next::Done(Err(CallError::OutcomeUnknown(cause))),
        }
    }
}

impl OptionalKeys {
    /// What a search has found holds only for the try that follows it, and for that try's next hop.
    fn renew(&mut self, code: &str, call: &Call) {
        match code {
            "ASK" | "NOSCRIPT" => {}
            "TRYAGAIN" if !call.optional_keys.is_empty() => *self = Self::ToBeSearched,
            _ => *self = Self::Named,
        }
    }
}

/// Redis names the script's line in such an error.
fn is_from_inside_a_script(error: &ServerError) -> bool {
    error.details().is_some_and(|details| details.contains("user_script"))
}

/// Reads the host and port from the details of a redirect, such as `3999 127.0.0.1:6381`.
fn redirect_target(details: &str) -> Option<(&str, u16)> {
    let (_slot, address) = details.split_once(' ')?;
    let (host, port) = address.rsplit_once(':')?;
    Some((host, port.parse().ok()?))
}
