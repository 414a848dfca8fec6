//! What a site's likers cost Redis, beside its counters and their days.

use fastrand::Rng;
use serde_json::json;

use super::community::{Ids, POSTS, USERS, liked_posts};
use super::stores::{self, Filled};
use super::{packed, server_name};
use crate::{slow_log, verdict};

const VIRAL_LIKES: usize = 1_000_000;

pub fn run() {
    println!("Bytes, of {POSTS} posts with days and likers, on {}.\n", server_name());
    println!(
        "| Ids of posts and likers | Hashes and Sets | Packed | Packed to those | A like of a million | Slowest command, ms |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    let (share, like, slowest) = print_site("7 digits", Ids::SevenDigits);
    print_site("UUIDs", Ids::Uuids);
    println!("\nWith 7 digits, at most a quarter: {}.", verdict(share <= 0.25));
    println!(
        "At most 12 bytes a like: {}. At most 5 ms: {}.",
        verdict(like <= 12.),
        verdict(slowest <= 5.)
    );
}

fn print_site(name: &str, ids: Ids) -> (f64, f64, f64) {
    let plain = stores::plain_hashes(liked_posts(ids));
    let site = stores::tallybit(&packed(POSTS), liked_posts(ids));
    let (bytes, share) = (site.bytes_a_post, site.bytes_a_post / plain);
    let like = bytes_a_like(&site, ids);
    let (slowest, command) = slowest_command(&site, ids);
    println!(
        "| {name} | {plain:.0} | {bytes:.0} | {share:.3} | {like:.1} | {slowest:.1}, {command} |"
    );
    (share, like, slowest)
}

fn bytes_a_like(Filled { redis, project, .. }: &Filled, ids: Ids) -> f64 {
    let mut rng = Rng::with_seed(3);
    let likers: Vec<_> =
        (0..VIRAL_LIKES).map(|number| ids.nth(number * (USERS / VIRAL_LIKES), &mut rng)).collect();
    let line =
        |likers: &[String]| json!({ "id": "viral", "actors": { "likes": likers } }).to_string();
    project.write("viral", Vec::from_iter(likers.chunks(5_000).map(line)).join("\n"));
    let before = stores::settled_memory(redis);
    stores::run_long(project, &["import", "posts/stats", "viral"]);
    (stores::settled_memory(redis) - before) / VIRAL_LIKES as f64
}

/// Over likes, listings and an import for the post with a million, and its deletion.
fn slowest_command(Filled { redis, project, .. }: &Filled, ids: Ids) -> (f64, String) {
    slow_log::start(redis);
    let app = project.serve();
    let mut rng = Rng::with_seed(4);
    let likers: Vec<_> = (USERS..USERS + 20_000).map(|number| ids.nth(number, &mut rng)).collect();
    for actor in &likers[..5_000] {
        app.call("PUT", &format!("/posts/viral/stats/likes/actors/{actor}")).ok();
    }
    app.get("/posts/viral/stats/likes/actors?limit=1000").ok();
    project.write("more", json!({ "id": "viral", "actors": { "likes": likers } }).to_string());
    stores::run_long(project, &["import", "posts/stats", "more"]);
    app.call("DELETE", "/posts/viral/stats").ok();
    slow_log::slowest_named(redis)
}
