//! Made-up posts and their traffic, from a fixed seed.

use std::io::{self, Write};

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::support::day;

pub const POSTS: usize = 1_000_000;
pub const FIELDS: [&str; 8] =
    ["views", "likes", "favorites", "comments", "reposts", "reports", "shares", "tips"];
pub const USERS: usize = 9_000_000;
const LIKERS_MAX: u32 = 5_000;
const DAYS: i64 = 29;
/// One post in this many is viewed on any day.
const VIEWED_RARITY: u8 = 20;

#[derive(Clone, Copy)]
pub enum Ids {
    SevenDigits,
    EighteenDigits,
    Uuids,
}

#[derive(Clone, Copy)]
pub enum Traffic {
    /// Long-tailed totals, and the days on which each post was viewed.
    LongTailed,
    /// Every total above 2^31, and no days.
    EightLargeValues,
}

pub type Values = [u32; FIELDS.len()];

pub struct Post {
    pub id: String,
    pub total: Values,
    /// Each with its date.
    pub days: Vec<(String, Values)>,
    pub likers: Vec<String>,
}

impl Ids {
    pub fn nth(self, number: usize, rng: &mut Rng) -> String {
        match self {
            Self::SevenDigits => (1_000_000 + number).to_string(),
            Self::EighteenDigits => rng.u64(10_u64.pow(17)..10_u64.pow(18)).to_string(),
            Self::Uuids => {
                let hex = format!("{:032x}", rng.u128(..));
                [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
            }
        }
    }
}

pub fn posts(ids: Ids, traffic: Traffic) -> impl Iterator<Item = Post> {
    let dates: Vec<_> = (1 - DAYS..=0).map(day).collect();
    let mut rng = Rng::with_seed(1);
    (0..POSTS).map(move |number| {
        let id = ids.nth(number, &mut rng);
        match traffic {
            Traffic::LongTailed => long_tailed(id, &dates, &mut rng),
            Traffic::EightLargeValues => Post {
                id,
                total: FIELDS.map(|_| rng.u32(1 << 31..)),
                days: Vec::new(),
                likers: Vec::new(),
            },
        }
    })
}

/// Long-tailed posts with about five likers each, whose ids are of the posts' kind.
pub fn liked_posts(ids: Ids) -> impl Iterator<Item = Post> {
    let mut rng = Rng::with_seed(2);
    posts(ids, Traffic::LongTailed).map(move |post| {
        let count = (pareto(&mut rng, 1., 1.1) - 1).min(LIKERS_MAX);
        let likers = (0..count).map(|_| ids.nth(rng.usize(..USERS), &mut rng)).collect();
        Post { likers, ..post }
    })
}

fn long_tailed(id: String, dates: &[String], rng: &mut Rng) -> Post {
    let views = pareto(rng, 10., 0.8) % 10_000_000;
    let likes = pareto(rng, 1., 1.);
    let total = [views, likes, rng.u32(..2), rng.u32(..3), 0, 0, rng.u32(..2), 0];
    let mut days = Vec::new();
    for date in dates {
        if rng.u8(..VIEWED_RARITY) == 0 {
            let views = pareto(rng, 2., 1.) % 1_000_000;
            let likes = if rng.f64() < 0.3 { rng.u32(1..=3) } else { 0 };
            days.push((date.clone(), [views, likes, 0, 0, 0, 0, 0, 0]));
        }
    }
    Post { id, total, days, likers: Vec::new() }
}

fn pareto(rng: &mut Rng, least: f64, shape: f64) -> u32 {
    (least / (1. - rng.f64()).powf(1. / shape)) as u32
}

/// The values that are not zero, with their fields.
pub fn present(values: Values) -> Vec<(&'static str, u32)> {
    FIELDS.into_iter().zip(values).filter(|&(_, value)| value != 0).collect()
}

pub fn write_ndjson(mut out: impl Write, posts: impl Iterator<Item = Post>) -> io::Result<()> {
    let object = |values| -> Value { present(values).into_iter().collect() };
    for Post { id, total, days, likers } in posts {
        let days: Map<_, _> =
            days.into_iter().map(|(date, values)| (date, object(values))).collect();
        let actors = json!({ "likes": likers });
        writeln!(
            out,
            "{}",
            json!({ "id": id, "values": object(total), "days": days, "actors": actors })
        )?;
    }
    out.flush()
}
