//! One test binary. Each test runs the real `tallybit` binary on real Redis processes of its own.

mod api;
mod audiences;
mod changes;
mod clients;
mod commands;
mod console;
mod deploy;
mod envoy;
mod faults;
mod manual;
mod metering;
#[cfg(target_os = "linux")]
mod midnight;
mod model;
mod moving;
mod packed;
mod reads;
#[cfg(target_os = "linux")]
mod stored_data;
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "`WallClock` needs Linux"))]
mod support;
mod transfer;
mod votes;
