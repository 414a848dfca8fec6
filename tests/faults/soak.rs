//! A long run with mixed faults. `scripts/soak` starts it.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::rig::{Fault, Habit, Ledger, Proxy, durable_redis};
use crate::support::{Project, Service, run};

const INCREMENTS: u64 = 1_000_000;
const TIME_MAX: Duration = Duration::from_secs(30 * 60);
const SAMPLES: u64 = 10;
const FAULTS: [Fault; 7] = [
    Fault::Stall,
    Fault::FlushedScripts,
    Fault::Full,
    Fault::Crash,
    Fault::CutConnections,
    Fault::Busy,
    Fault::Demoted,
];

fn resident_mib(service: &Service) -> f64 {
    let id = service.process.id().to_string();
    let kib = run(Command::new("ps").args(["-o", "rss=", "-p", &id])).ok();
    kib.trim().parse::<f64>().unwrap() / 1024.
}

#[test]
#[ignore = "takes minutes: run scripts/soak"]
fn no_count_is_wrong_and_memory_stays_flat_through_mixed_faults() {
    let mut redis = durable_redis();
    let proxy = Proxy::before(&redis);
    let project = Project::new(&proxy.url());
    let services = [project.serve_with(&[]), project.serve_with(&[])];
    let clients = [&*services[0], &*services[1]];
    let ledgers =
        [Habit::SendOnce, Habit::RetryWithKey].map(|habit| Ledger::sized(habit, 500, 100));
    let [once, keyed] = &ledgers;
    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    let (mut inflicted, mut memory) = (BTreeMap::<Fault, u32>::new(), Vec::new());

    proxy.lose_every(200);
    println!("\nseconds  acknowledged  MiB resident");
    let mix = || {
        for fault in FAULTS.into_iter().cycle() {
            // Some outages end before the requests' deadline, and some after.
            fault.during(&mut redis, || sleep(Duration::from_millis(random.u64(50..1_500))));
            *inflicted.entry(fault).or_default() += 1;
            sleep(Duration::from_secs(1));
            let (done, time) = (once.acknowledged() + keyed.acknowledged(), start.elapsed());
            assert!(time < TIME_MAX, "only {done} increments were acknowledged in time");
            if done * SAMPLES / INCREMENTS > memory.len() as u64 {
                let sample = services.each_ref().map(resident_mib);
                println!("{:7}  {done:12}  {sample:.1?}", time.as_secs());
                memory.push(sample[0].max(sample[1]));
            }
            if memory.len() as u64 == SAMPLES {
                break;
            }
        }
    };
    keyed.under_load(&clients, || once.under_load(&clients, mix));

    println!("faults: {inflicted:?}, and {} lost replies", proxy.lost());
    for (name, ledger) in ["sent once", "retried with a key"].iter().zip(&ledgers) {
        let (stored, violations) = ledger.audit(clients[0]);
        println!(
            "{name}: {} sent, {} acknowledged, {} 503s, {} 504s, {stored} stored, {} reads, \
             {} violations",
            ledger.sent(),
            ledger.acknowledged(),
            ledger.refusals(),
            ledger.doubts(),
            ledger.reads(),
            violations.len(),
        );
    }
    ledgers.iter().for_each(|ledger| ledger.assert_balanced(clients[0]));
    let peak = |samples: &[f64]| samples.iter().copied().fold(0., f64::max);
    let (early, late) = memory.split_at(memory.len() / 2);
    assert!(peak(late) <= 1.25 * peak(early), "memory grows: {memory:.1?}");
}
