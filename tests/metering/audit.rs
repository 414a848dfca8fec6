//! Every settled cost counts exactly once, while replies are lost and instances are killed.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::scope;

use serde_json::json;

use crate::faults::rig::Proxy;
use crate::support::{Client, Project, Redis, eventually, until};

const CONFIG: &str = r#"
[policies.default]
windows = [{ limit = 4_000_000_000, seconds = 3600 }, { limit = 9_000_000_000, period = "month" }]
concurrent = 100_000
"#;
const CALLERS: u64 = 6;
const KILLS: u64 = 4;
const RESERVED: u64 = 100;

/// What one caller knows of its own id.
#[derive(Default)]
struct Ledger {
    settled: u64,
    /// Reserves that got no clear answer. Each may hold its slot and its reserved cost.
    unknown_reserves: u64,
}

struct Run {
    instances: [Mutex<Client>; 2],
    unknown_settles: AtomicU64,
    is_over: AtomicBool,
}

impl Run {
    fn any_instance(&self, random: &mut fastrand::Rng) -> Client {
        self.instances[random.usize(..2)].lock().unwrap().clone()
    }

    fn call_until_over(&self, id: u64) -> Ledger {
        let mut random = fastrand::Rng::with_seed(id);
        let mut ledger = Ledger::default();
        let body = json!({ "checks": [{ "id": id, "cost": RESERVED }], "ttl_seconds": 3600 });
        while !self.is_over.load(SeqCst) {
            let held =
                match self.any_instance(&mut random).try_send("POST", "/_/reservations", &body) {
                    Ok(reply) if reply.status == 200 => reply.held(),
                    Ok(reply) if reply.status == 503 => continue,
                    _ => {
                        ledger.unknown_reserves += 1;
                        continue;
                    }
                };
            let cost = random.u64(..3 * RESERVED);
            eventually("it is settled", || {
                let instance = self.any_instance(&mut random);
                let reply =
                    instance.try_send("POST", &held.path("settle"), json!({ "costs": [cost] }));
                let status = reply.map_or(504, |reply| reply.status);
                assert!(matches!(status, 200 | 503 | 504), "{status}");
                self.unknown_settles.fetch_add((status == 504).into(), SeqCst);
                (status == 200).then_some(())
            });
            ledger.settled += cost;
        }
        ledger
    }
}

#[test]
fn every_settled_cost_is_counted_exactly_once() {
    crate::support::day(0);
    let redis = Redis::start();
    let proxy = Proxy::before(&redis);
    let project = Project::new(&proxy.url()).config(CONFIG);
    let mut services = [project.serve(), project.serve()];
    let run = Run {
        instances: services.each_ref().map(|service| Mutex::new(Client::clone(service))),
        unknown_settles: AtomicU64::new(0),
        is_over: AtomicBool::new(false),
    };

    let ledgers: Vec<Ledger> = scope(|scope| {
        let run = &run;
        let callers: Vec<_> =
            (0..CALLERS).map(|id| scope.spawn(move || run.call_until_over(id))).collect();
        proxy.lose_every(15);
        for kill in 1..=KILLS {
            let lost = proxy.lost();
            until("more replies are lost", || proxy.lost() >= lost + 15);
            let victim = kill as usize % 2;
            services[victim].process.kill();
            services[victim] = project.spawn(&[]);
            *run.instances[victim].lock().unwrap() = Client::clone(&services[victim]);
        }
        proxy.lose_every(0);
        run.is_over.store(true, SeqCst);
        callers.into_iter().map(|caller| caller.join().unwrap()).collect()
    });

    assert!(run.unknown_settles.load(SeqCst) >= 10);
    let reader = project.serve();
    for (id, ledger) in ledgers.iter().enumerate() {
        let state = reader.get(&format!("/ratelimit/{id}/window")).ok();
        // Only a reservation that its caller never learned of is still open.
        let abandoned = state["concurrent"]["used"].as_u64().unwrap();
        assert!(ledger.settled > 0 && abandoned <= ledger.unknown_reserves);
        for window in state["windows"].as_array().unwrap() {
            assert_eq!(window["used"], ledger.settled + abandoned * RESERVED, "of caller {id}");
        }
    }
}
