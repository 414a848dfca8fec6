//! An id with very many open reservations.

use serde_json::json;

use super::{Site, check, used};
use crate::support::{Held, in_parallel, policy, until};

const TWO_WINDOWS: &str = r#"
[policies.default]
windows = [{ limit = 1_000_000, seconds = 2_000_000 }, { limit = 1_000_000, period = "month" }]
"#;

/// Adds reservations that expired long ago to the Sorted Set at `key`.
fn add_expired(site: &Site, key: &str, count: u32) {
    let fill = format!("for n = 1, {count} do redis.call('ZADD', KEYS[1], n, n) end");
    site.redis.run(&["EVAL", &fill, "1", key]);
}

#[test]
fn an_id_has_at_most_ten_thousand_even_if_they_are_free_and_the_policy_fails_open() {
    let site = Site::with(&policy("default", &[(9, 3600)], "on_store_failure = \"allow\""));
    let free = [check("default", 0)];
    let replies = in_parallel(8, 10_010, |_| site.reserve(&free, 3_600));
    let (given, refused): (Vec<_>, Vec<_>) =
        replies.into_iter().partition(|reply| reply.status == 200);
    assert_eq!((given.len(), refused.len()), (10_000, 10));

    let both = [json!({ "id": "other" }), check("default", 1)];
    let refusal = site.reserve(&both, 60).problem(429, "too_many_reservations").naming("10000");
    assert!((1..=3_600).contains(&refusal.header("retry-after").unwrap().parse().unwrap()));
    assert!(site.keys().iter().all(|key| !key.contains("other")));
    site.get("/ratelimit/k").status(200).has(json!({ "remaining": 8 }));

    site.settle(&given.into_iter().next().unwrap().held(), &[0]).ok();
    site.reserve(&both, 60).ok();
    site.reserve(&free, 60).problem(429, "too_many_reservations");
}

#[test]
fn those_that_have_expired_do_not_count() {
    let site = Site::with(TWO_WINDOWS);
    add_expired(&site, "tb:rl:default:{k}:r", 10_000);
    site.reserve(&[check("default", 1)], 60).ok();
}

/// Each refund here reaches only some of the reservations in its own call.
#[test]
fn a_refund_is_not_given_back_twice_however_many_are_open() {
    for seed in 0..3 {
        let mut random = fastrand::Rng::with_seed(seed);
        let site = Site::with(TWO_WINDOWS);
        // What is left of each charge, oldest first. A refund takes from the end.
        let mut charges: Vec<(Held, u64)> = Vec::new();
        for _ in 0..4 {
            for _ in 0..300 {
                let held = site.reserve(&[check("default", 10)], random.u64(1_000..9_000)).held();
                charges.push((held, 10));
            }
            let mut refund = random.u64(1..2_500);
            site.post(&format!("/ratelimit/k/refund?cost={refund}")).ok();
            for (_, left) in charges.iter_mut().rev() {
                let taken = refund.min(*left);
                (*left, refund) = (*left - taken, refund - taken);
            }
            for _ in 0..50 {
                let (held, _) = &charges[random.usize(..charges.len())];
                site.renew(held, random.u64(1_000..9_000)).ok();
            }
        }

        // These hits would be lost to a settle that gave back too much.
        site.post("/ratelimit/k/charge?cost=50000").ok();
        let mut expected = 50_000 + charges.iter().map(|(_, left)| left).sum::<u64>();
        random.shuffle(&mut charges);
        for (number, (held, left)) in charges.iter().enumerate() {
            site.settle(held, &[0]).ok();
            expected -= left;
            if number % 100 == 0 {
                assert_eq!(used(&site, "default"), [expected; 2], "seed {seed}");
            }
        }
        assert_eq!(used(&site, "default"), [50_000; 2], "seed {seed}");
        assert!(site.keys().iter().all(|key| !key.ends_with(":c")));
    }
}

#[test]
fn refunds_that_come_together_are_each_applied_once() {
    let site = Site::with(TWO_WINDOWS);
    let reservations: Vec<_> =
        (0..1_000).map(|_| site.reserve(&[check("default", 2)], 600).held()).collect();
    in_parallel(16, 64, |_| site.post("/ratelimit/k/refund?cost=25").ok());
    assert_eq!(used(&site, "default"), [400; 2]);

    site.post("/ratelimit/k/charge?cost=5000").ok();
    for held in &reservations {
        site.settle(held, &[0]).ok();
    }
    assert_eq!(used(&site, "default"), [5_000; 2]);
}

#[test]
fn a_backlog_of_expired_ones_is_counted_in_full() {
    let site = Site::with(TWO_WINDOWS);
    add_expired(&site, "tb:reserved:default", 5_000);
    site.reserve(&[check("default", 1)], 600).ok();
    let expired = || site.metric("tallybit_reservations_total", &[("outcome", "expired")]);
    until("all are counted", || expired() == Some(5_000.));
    assert_eq!(site.metric("tallybit_reservations_open", &[]), Some(1.));
}
