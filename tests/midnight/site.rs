//! A service and its Redis, on clocks that a test sets.

use serde_json::{Value, json};

use crate::support::{Project, Redis, Reply, Service, WallClock, layout};

pub const RECORD: &str = "/t/1/r";
pub const INCREMENT: &str = "/t/1/r/n:incr";

/// A service whose layout and audiences both keep three days.
pub struct Site {
    pub app: Service,
    pub project: Project,
    pub redis: Redis,
    /// Redis's clock.
    pub clock: WallClock,
}

impl Site {
    pub fn start(time: &str, zone: &str, layout_options: &str) -> Self {
        let clock = WallClock::at(time);
        Self::on_clocks(&clock, &clock, zone, layout_options)
    }

    pub fn on_clocks(
        redis_clock: &WallClock,
        host_clock: &WallClock,
        zone: &str,
        layout_options: &str,
    ) -> Self {
        let redis = Redis::on_clock(redis_clock);
        let project = project(&redis.url(), zone, layout_options).on_clock(host_clock);
        Self { app: project.serve(), project, redis, clock: redis_clock.clone() }
    }

    /// Increments the record and marks a view, both at `time`.
    pub fn visit_at(&self, time: &str, actor: &str) {
        self.clock.set(time);
        self.app.post(INCREMENT).ok();
        self.app.call("PUT", &format!("/events/view/actors/{actor}")).ok();
    }

    pub fn viewers_on(&self, day: &str) -> Reply {
        self.app.send("POST", "/audiences:count", json!({ "of": { "event": "view", "to": day } }))
    }

    /// Asserts what the record's slice and the audience both count for `day`.
    #[track_caller]
    pub fn assert_visits(&self, day: &str, count: u64) {
        assert_eq!(history(&self.app, &format!("from={day}&to={day}")), json!({ day: count }));
        self.viewers_on(day).status(200).has(json!({ "count": count }));
        assert_eq!(self.sum_on(day), json!({ "n": count }));
        let top = self.top_on(day).status(200).has(json!({ "complete": true })).into_json();
        assert_eq!(top["records"][0]["value"].as_u64().unwrap_or(0), count);
    }

    #[track_caller]
    pub fn assert_not_kept(&self, day: &str) {
        assert_eq!(history(&self.app, &format!("from={day}&to={day}")), json!({ day: null }));
        self.viewers_on(day).problem(422, "outside_retention");
        assert_eq!(self.sum_on(day), Value::Null);
        self.top_on(day).problem(422, "outside_retention");
    }

    fn sum_on(&self, day: &str) -> Value {
        let body = json!({ "ids": [1], "from": day, "to": day, "sum": true });
        self.app.send("POST", "/t/r:batchHistory", body).ok()["periods"][0]["values"].take()
    }

    fn top_on(&self, day: &str) -> Reply {
        self.app.get(&format!("/t/r:top?field=n&to={day}"))
    }
}

pub fn project(redis_url: &str, zone: &str, layout_options: &str) -> Project {
    let options = format!("{layout_options}\ndaily = {{ zone = {zone:?}, keep_days = 3 }}");
    Project::new(redis_url)
        .layouts(&[layout("t/r", 1, &options, &["n u8 fail max = 5, ranked = true"])])
        .config(&format!("[audiences]\nzone = {zone:?}\nkeep_days = 3\n"))
}

/// The record's value by day.
pub fn history(app: &Service, query: &str) -> Value {
    let reply = app.get(&format!("{RECORD}:history?{query}")).ok();
    let mut by_day = json!({});
    for day in reply["days"].as_array().unwrap() {
        by_day[day["day"].as_str().unwrap()] = day["values"]["n"].clone();
    }
    by_day
}
