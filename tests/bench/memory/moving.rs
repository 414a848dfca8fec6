//! Moves a site from keys to packed storage while callers write and read it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use fastrand::Rng;

use super::community::{FIELDS, Ids, POSTS, liked_posts};
use super::packed;
use super::stores::{self, Filled};
use crate::support::{Client, KEYED};
use crate::{milliseconds, slow_log};

const CALLERS: u64 = 4;

pub fn run() {
    println!(
        "| Posts | Seconds | Writes meanwhile | Longest write, ms | Longest read, ms | Slowest command, ms | `migrate` says |"
    );
    println!("|--:|--:|--:|--:|--:|--:|---|");
    [POSTS / 10, POSTS].into_iter().for_each(print_move);
}

fn print_move(posts: usize) {
    let Filled { redis, project, .. } =
        stores::tallybit(KEYED, liked_posts(Ids::SevenDigits).take(posts));
    let app = project.serve_with(&[]);
    project.write("migrations/2.toml", stores::layout_file(2, &packed(posts), &FIELDS));
    slow_log::start(&redis);
    let (started, is_over) = (Instant::now(), &AtomicBool::new(false));
    let callers = std::thread::scope(|scope| {
        let app: &Client = &app;
        let callers: Vec<_> =
            (0..CALLERS).map(|seed| scope.spawn(move || call(app, posts, seed, is_over))).collect();
        stores::run_long(&project, &["migrate"]);
        is_over.store(true, SeqCst);
        Vec::from_iter(callers.into_iter().map(|caller| caller.join().unwrap()))
    });
    let seconds = started.elapsed().as_secs();
    let writes: u64 = callers.iter().map(|(writes, _)| writes).sum();
    let [write, read] =
        [0, 1].map(|kind| callers.iter().map(|(_, longest)| longest[kind]).fold(0., f64::max));
    let log = std::fs::read_to_string(project.path().join("log")).unwrap();
    let said = log.lines().find(|line| line.contains("paused writes")).unwrap().trim();
    let (slowest, command) = slow_log::slowest_named(&redis);
    println!(
        "| {posts} | {seconds} | {writes} | {write:.0} | {read:.0} | {slowest:.1}, {command} | {said} |"
    );
}

/// Returns how many writes it made, and the longest write and read. Any failure ends the benchmark.
fn call(app: &Client, posts: usize, seed: u64, is_over: &AtomicBool) -> (u64, [f64; 2]) {
    let mut rng = Rng::with_seed(seed);
    let (mut writes, mut longest) = (0, [0_f64; 2]);
    while !is_over.load(SeqCst) {
        let path =
            format!("/posts/{}/stats/views", Ids::SevenDigits.nth(rng.usize(..posts), &mut rng));
        let started = Instant::now();
        let written = app.post(&format!("{path}:incr")).ok()["value"].as_u64();
        longest[0] = longest[0].max(milliseconds(started));
        let started = Instant::now();
        assert!(app.get(&path).ok()["value"].as_u64() >= written);
        longest[1] = longest[1].max(milliseconds(started));
        writes += 1;
    }
    (writes, longest)
}
