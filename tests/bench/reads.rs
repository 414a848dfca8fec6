//! Reading across records: how long it takes, what it costs others, and a ranking's size.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::speed::loads::{FIRST_ID, HIT, LIKE, Load};
use crate::speed::wrk::{self, Figures};
use crate::support::{KEYED, PAGED, Project, Redis, Reply, Service, day, in_parallel, layout};
use crate::{freed, median, milliseconds, slow_log, verdict};

const SIZES: [u32; 2] = [100_000, 1_000_000];
const DAYS: i64 = 7;
/// Each day, one record in this many is viewed.
const RARITY: u32 = 20;
const YEAR_RECORDS: u32 = 50;
const RUNS: usize = 9;
const FLOODERS: usize = 16;

const RANKED: Load = Load { path: "/t/ID/r/views:incr", ..LIKE };

/// A row of the table, for one placement and size.
struct Figure {
    name: &'static str,
    value: f64,
    /// The most that it should be.
    target: Option<f64>,
}

struct Site {
    app: Service,
    project: Project,
    redis: Redis,
}

pub fn run() {
    println!("Times are the median of {RUNS}.\n");
    println!(
        "| | Keys, 100,000 | Keys, 1,000,000 | Dense, 100,000 | Dense, 1,000,000 | Packed, 100,000 \
         | Packed, 1,000,000 | Target | |\n|---|--:|--:|--:|--:|--:|--:|---|---|"
    );
    let mut columns = Vec::new();
    for placement in [KEYED, PAGED, "storage = \"packed\"\nexpected_records = SIZE"] {
        for size in SIZES {
            columns.push(measure(&placement.replace("SIZE", &size.to_string()), size));
        }
    }
    for (row, first) in columns[0].iter().enumerate() {
        let mut values = columns.iter().map(|column| column[row].value);
        let cells: Vec<_> = values.clone().map(|value| format!("{value:.2}")).collect();
        let (target, met) = match first.target {
            Some(most) => (format!("at most {most}"), verdict(values.all(|value| value <= most))),
            None => (String::new(), ""),
        };
        println!("| {} | {} | {target} | {met} |", first.name, cells.join(" | "));
    }
}

fn measure(placement: &str, records: u32) -> Vec<Figure> {
    let site = Site::start(placement, records);
    let mut figures = Vec::new();
    let mut note = |name, value, target| figures.push(Figure { name, value, target });

    slow_log::start(&site.redis);
    let top_of_week = format!("/t/r:top?field=views&limit=100&from={}", day(1 - DAYS));
    let complete = json!({ "complete": true });
    let top =
        |path: &str| median_time(|| drop(site.app.get(path).status(200).has(complete.clone())));
    note("Top 100 of all time, ms", top("/t/r:top?field=views&limit=100"), None);
    note("Top 100 of seven days, ms", top(&top_of_week), Some(50.));
    for (name, by) in
        [("50 records over 365 days by month, ms", "month"), ("The same by day, ms", "day")]
    {
        note(name, median_time(|| drop(site.read_year(by).status(200))), Some(100.));
    }
    note(
        "A page of `:list`, limit 1,000, ms",
        median_time(|| drop(site.ask("GET", "/t/r:list?limit=1000", "").status(200))),
        None,
    );
    note("Slowest Redis command meanwhile, ms", slow_log::slowest(&site.redis), Some(5.));

    let start = Instant::now();
    site.project.run(&["migrate"]).ok();
    note("`migrate` ranks it all anew, s", milliseconds(start) / 1_000., None);
    slow_log::stop(&site.redis);

    let one_caller = |load| site.load(&Load { connections: 1, ..load }).p99_ms;
    note("p99 of one caller's increments, ms", one_caller(RANKED), None);
    let flooded = site.under_flood(&top_of_week, || [RANKED, HIT].map(one_caller));
    note("The same beside 16 callers of these reads, ms", flooded[0], None);
    note("p99 of its rate-limit hits beside them, ms", flooded[1], None);

    let Site { app, redis, .. } = site;
    drop(app);
    note("The list of totals, KB", freed(&redis, &["tb:t/r:top:0.0"]) / 1_000., None);
    let yesterday = jiff::Timestamp::now().as_second() / 86_400 - 1;
    note(
        "A day's list, KB",
        freed(&redis, &[&format!("tb:t/r:top:0.0:{yesterday}")]) / 1_000.,
        None,
    );
    figures
}

impl Site {
    fn start(placement: &str, records: u32) -> Self {
        let redis = Redis::start();
        let options = format!("{placement}\ndaily = {{ zone = \"UTC\", keep_days = 366 }}");
        let fields = ["views u40 sat ranked = true", "visits u40 sat", "likes u32 sat"];
        let project = Project::new(&redis.url()).layouts(&[layout("t/r", 1, &options, &fields)]);
        let mut rng = Rng::with_seed(1);
        project.write("totals.csv", totals(records, &mut rng));
        project.write("days.csv", days(records, &mut rng));
        for file in ["totals.csv", "days.csv"] {
            project.run(&["import", "t/r", file]).ok();
        }
        Self { app: project.serve_with(&[]), project, redis }
    }

    /// The reply is not parsed, since that would be the client's time.
    fn ask(&self, method: &str, path: &str, body: impl ToString) -> Reply {
        self.app.try_send_unparsed(method, path, body).unwrap()
    }

    fn read_year(&self, by: &str) -> Reply {
        let ids = Value::from_iter(FIRST_ID..FIRST_ID + YEAR_RECORDS);
        self.ask("POST", "/t/r:batchHistory", json!({ "ids": ids, "from": day(-364), "by": by }))
    }

    fn load(&self, load: &Load) -> Figures {
        wrk::measure(load, &self.app.address, &self.app.process, slice::from_ref(&self.redis))
    }

    /// Runs `work` while other callers ask for `top_path` and for a year, without a pause.
    fn under_flood<T>(&self, top_path: &str, work: impl FnOnce() -> T) -> T {
        let is_over = AtomicBool::new(false);
        let flood = |caller: usize| {
            while !is_over.load(Relaxed) {
                let reply = match caller % 2 {
                    0 => self.ask("GET", top_path, ""),
                    _ => self.read_year("month"),
                };
                // Such reads take turns, and one that has waited too long for its own is refused.
                assert!(reply.status == 200 || reply.text.contains("overloaded"), "{}", reply.text);
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(|| in_parallel(FLOODERS, FLOODERS, flood));
            let result = catch_unwind(AssertUnwindSafe(work));
            is_over.store(true, Relaxed);
            result.unwrap()
        })
    }
}

/// The record of rank n has 1/n of the first one's views. The ranks are shuffled over the ids.
fn totals(records: u32, rng: &mut Rng) -> String {
    let mut ranks: Vec<_> = (1..=records).collect();
    rng.shuffle(&mut ranks);
    let mut file = String::from("id,views,visits\n");
    for (id, rank) in (FIRST_ID..).zip(ranks) {
        writeln!(file, "{id},{0},{0}", 10 * records / rank).unwrap();
    }
    file
}

/// A week in which each day has a long tail over other records, and a year of the first few records.
fn days(records: u32, rng: &mut Rng) -> String {
    let mut file = String::from("id,day,views,visits\n");
    let mut ids: Vec<_> = (FIRST_ID + YEAR_RECORDS..FIRST_ID + records).collect();
    for offset in -364..=0 {
        let date = day(offset);
        for id in FIRST_ID..FIRST_ID + YEAR_RECORDS {
            writeln!(file, "{id},{date},{0},{0}", rng.u32(1..1_000)).unwrap();
        }
        if offset > -DAYS {
            rng.shuffle(&mut ids);
            for (rank, id) in (1..=records / RARITY).zip(&ids) {
                writeln!(file, "{id},{date},{0},{0}", records / RARITY / rank).unwrap();
            }
        }
    }
    file
}

fn median_time(work: impl Fn()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        work();
        milliseconds(start)
    };
    median((0..RUNS).map(time))
}
