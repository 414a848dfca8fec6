//! One test binary. Each test runs the real `tallybit` binary on real Redis processes of its own.

mod api;
mod audiences;
mod commands;
mod deploy;
mod faults;
mod manual;
mod model;
mod support;
mod transfer;
