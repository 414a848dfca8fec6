//! One Redis behind a proxy that loses replies. It meets the two faults that a Cluster's nodes
//! cannot: they give out their own addresses, and refuse `REPLICAOF`.

use super::deployment::{Deployment, Event};
use crate::faults::rig::{Calendar, DURABLE, Fault, Proxy};
use crate::support::Redis;

const REPLIES_PER_LOSS: u64 = 200;

pub struct Standalone {
    redis: Redis,
    proxy: Proxy,
}

impl Deployment for Standalone {
    const EVENTS: &[Event] = &[
        Event::Fault(Fault::Stall),
        Event::Fault(Fault::FlushedScripts),
        Event::Fault(Fault::Full),
        Event::Fault(Fault::Crash),
        Event::Fault(Fault::CutConnections),
        Event::Fault(Fault::Busy),
        Event::Fault(Fault::Demoted),
    ];

    fn start(calendar: &Calendar) -> Self {
        let redis = Redis::launch(&DURABLE, Some(&calendar.clock));
        let proxy = Proxy::before(&redis);
        Self { redis, proxy }
    }

    fn url(&self) -> String {
        self.proxy.url()
    }

    fn flags(&self) -> &[&str] {
        &[]
    }

    fn next_primary(&mut self) -> &mut Redis {
        &mut self.redis
    }

    fn undergo(&mut self, event: Event, _busy_tag: &str, outage: impl FnOnce()) {
        // Replies are lost from the first event on, so that the instances start undisturbed.
        self.proxy.lose_every(REPLIES_PER_LOSS);
        let Event::Fault(fault) = event else { panic!("one server has no {event:?}") };
        fault.during(&mut self.redis, outage);
    }

    fn calm_down(&self) -> u64 {
        self.proxy.lose_every(0);
        self.proxy.lost()
    }
}
