//! Counts through mixed faults and many midnights, and then checks every number.
//!
//! | File | Job |
//! |---|---|
//! | `plans` | The tests: short ones for every run, and long ones for `scripts/soak` |
//! | `run` | Starts the callers, and takes them through each day's events |
//! | `deployment`, `standalone`, `cluster` | Redis, and what can happen to it |
//! | `instances` | Two services, whose clocks are behind and ahead of Redis's, and one that gets killed |
//! | `quotas`, `history` | Check the daily quotas, and the day slices |
//! | `clips` | Checks the top list and the feed |
//! | `moves` | Moves the layouts between placements meanwhile |
//! | `report` | Prints what was counted, and fails on a violation |

mod clips;
mod cluster;
mod deployment;
mod history;
mod instances;
mod moves;
mod plans;
mod quotas;
mod report;
mod run;
mod standalone;
