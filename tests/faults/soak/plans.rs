//! The tests: short ones for every run, and long ones for `scripts/soak`.

use super::cluster::ReplicatedCluster;
use super::run::{Plan, run};
use super::standalone::Standalone;
use crate::faults::rig::{FIELDS, Shape};
use crate::support::{KEYED, PACKED};

fn short(days: usize) -> Plan {
    let shape = Shape { records: 12, fields: FIELDS.len(), batch_length: 5 };
    Plan {
        days,
        increments: 5_000,
        shape,
        outage_ms: 20..200,
        storage: KEYED,
        moving_records: None,
    }
}

fn long(increments: u64) -> Plan {
    let shape = Shape { records: 64, fields: FIELDS.len(), batch_length: 250 };
    // Some outages end before the requests' deadline, and some after.
    Plan { days: 10, increments, shape, outage_ms: 50..2_500, storage: KEYED, moving_records: None }
}

#[test]
fn no_count_is_wrong_through_two_midnights_on_one_server() {
    run::<Standalone>(short(2)).assert_no_violations();
}

#[test]
fn no_count_is_wrong_through_a_midnight_on_a_cluster() {
    run::<ReplicatedCluster>(short(1)).assert_no_violations();
}

#[test]
fn no_packed_count_is_wrong_through_a_midnight_on_a_cluster() {
    run::<ReplicatedCluster>(Plan { storage: PACKED, ..short(1) }).assert_no_violations();
}

#[test]
fn no_count_is_wrong_through_moves_and_a_midnight_on_one_server() {
    run::<Standalone>(Plan { moving_records: Some(500), ..short(1) }).assert_no_violations();
}

#[test]
#[ignore = "takes minutes: run scripts/soak"]
fn long_run_on_moving_layouts() {
    let run_moving = |records| {
        let plan = Plan { days: 1, moving_records: Some(records), ..long(100_000) };
        let report = run::<ReplicatedCluster>(plan);
        report.assert_no_violations();
        report
    };
    run_moving(100_000);
    let longest_write = run_moving(1_000_000).longest_write_at_switch;
    assert!(longest_write.is_some(), "the move has switched before the last events");
}

#[test]
#[ignore = "takes minutes: run scripts/soak"]
fn long_run_on_one_server() {
    let report = run::<Standalone>(long(1_000_000));
    report.assert_no_violations();
    report.assert_flat_memory();
}

#[test]
#[ignore = "takes minutes: run scripts/soak"]
fn long_run_on_cluster() {
    let report = run::<ReplicatedCluster>(long(10_000_000));
    report.assert_no_violations();
    report.assert_flat_memory();
}

#[test]
#[ignore = "takes minutes: run scripts/soak"]
fn long_run_on_packed_storage() {
    let report = run::<ReplicatedCluster>(Plan { storage: PACKED, ..long(1_000_000) });
    report.assert_no_violations();
    report.assert_flat_memory();
}
