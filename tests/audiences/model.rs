//! Random questions, against plain sets and against Redis's own `BITOP`.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{ask, count, in_first_partition, list, mark, nearly_fill_first_chunk, on, start};
use crate::support::{Client, Cluster, Project, day};

type Set = BTreeSet<String>;

const OPERATORS: [&str; 7] = ["and", "or", "xor", "one", "diff", "diff1", "andor"];
/// The last is never marked.
const EVENTS: [&str; 4] = ["view", "cart", "buy", "never"];
const OLDEST: i64 = -4;

struct Model {
    rng: Rng,
    marked: BTreeMap<(&'static str, i64), Set>,
    everyone: Set,
}

impl Model {
    /// Each event-day draws on a longer run of actors than the one before, so that bitmaps differ in
    /// length. Some draw nobody, or too few to reach every partition.
    fn marked_on(app: &Client, seed: u64) -> Self {
        let crowd = in_first_partition().zip(0..700).flat_map(|(first, n)| [first, n.to_string()]);
        let crowd: Vec<_> = crowd.collect();
        let mut model =
            Self { rng: Rng::with_seed(seed), marked: BTreeMap::new(), everyone: Set::new() };
        let mut days: Vec<_> = EVENTS[..3]
            .iter()
            .flat_map(|&event| (OLDEST..=0).map(move |day| (event, day)))
            .collect();
        model.rng.shuffle(&mut days);
        for (turn, &(event, day)) in days.iter().enumerate() {
            let share = [0.9, 0.0, 0.3, 0.01, 0.6][turn % 5];
            let reach = &crowd[..crowd.len() * (turn + 1) / days.len()];
            let drawn: Set = reach.iter().filter(|_| model.rng.f64() < share).cloned().collect();
            mark(app, event, day, &drawn);
            model.everyone.extend(drawn.clone());
            model.marked.insert((event, day), drawn);
        }
        model
    }

    fn event(&mut self) -> &'static str {
        self.rng.choice(EVENTS).unwrap()
    }

    fn range(&mut self) -> (i64, i64) {
        let from = self.rng.i64(OLDEST..=0);
        (from, self.rng.i64(from..=0))
    }

    fn on_day(&self, event: &'static str, day: i64) -> Set {
        self.marked.get(&(event, day)).cloned().unwrap_or_default()
    }

    /// A random expression, and who is in it.
    fn expression(&mut self, levels: u32) -> (Value, Set) {
        if levels == 1 || self.rng.u8(..5) == 0 {
            let (event, (from, to)) = (self.event(), self.range());
            return (
                on(event, from, to),
                (from..=to).flat_map(|day| self.on_day(event, day)).collect(),
            );
        } else if self.rng.u8(..6) == 0 {
            let (excluded, actors) = self.expression(levels - 1);
            return (json!({ "not": excluded }), &self.everyone - &actors);
        }
        let operator = self.rng.choice(OPERATORS).unwrap();
        let (operands, sets): (Vec<_>, Vec<_>) =
            (0..self.rng.usize(1..=4)).map(|_| self.expression(levels - 1)).unzip();
        let is_in = |actor: &&String| {
            let times = sets.iter().filter(|set| set.contains(*actor)).count();
            match (operator, sets[0].contains(*actor)) {
                ("and", _) => times == sets.len(),
                ("or", _) | ("diff1", false) => times > 0,
                ("xor", _) => times % 2 == 1,
                ("one", _) | ("diff", true) => times == 1,
                ("andor", true) => times > 1,
                _ => false,
            }
        };
        (json!({ operator: operands }), self.everyone.iter().filter(is_in).cloned().collect())
    }

    fn check_funnel(&mut self, app: &Client) {
        let (steps, sets): (Vec<_>, Vec<_>) = (0..3).map(|_| self.expression(4)).unzip();
        assert_eq!(list(app, steps[0].clone()), Vec::from_iter(sets[0].clone()), "{}", steps[0]);
        assert_eq!(count(app, steps[1].clone()), sets[1].len(), "{}", steps[1]);
        let query = json!({ "steps": steps });
        let (reply, mut remaining) =
            (ask(app, "funnel", query.clone()).ok(), self.everyone.clone());
        for (step, set) in sets.iter().enumerate() {
            remaining = &remaining & set;
            assert_eq!(reply["steps"][step]["count"], remaining.len(), "step {step} of {query}");
        }
    }

    /// Follows each actor through the steps, taking the earliest day that will do for each.
    fn check_ordered_funnel(&mut self, app: &Client) {
        let steps: Vec<_> = (0..4).map(|_| (EVENTS[self.rng.usize(..3)], self.range())).collect();
        let mut counts = vec![0; steps.len()];
        for actor in &self.everyone {
            let mut reached_on = OLDEST;
            for (count, &(event, (from, to))) in counts.iter_mut().zip(&steps) {
                let is_marked = |&day: &i64| self.marked[&(event, day)].contains(actor);
                let Some(day) = (from.max(reached_on)..=to).find(is_marked) else { break };
                reached_on = day;
                *count += 1;
            }
        }
        let steps: Vec<_> = steps.iter().map(|&(event, (from, to))| on(event, from, to)).collect();
        let query = json!({ "steps": steps, "ordered": true });
        let reply = ask(app, "funnel", query.clone()).ok();
        for (step, count) in counts.into_iter().enumerate() {
            assert_eq!(reply["steps"][step]["count"], count, "step {step} of {query}");
        }
    }

    fn check_retention(&mut self, app: &Client) {
        let (cohort, returned, (from, to)) = (self.event(), self.event(), self.range());
        let days = self.rng.i64(1..=5);
        let cohorts = (from..=to).map(|founded| {
            let members = self.on_day(cohort, founded);
            let back = (founded + 1..=founded + days)
                .map(|day| (day <= 0).then(|| (&members & &self.on_day(returned, day)).len()));
            json!({ "day": day(founded), "size": members.len(), "returned": Vec::from_iter(back) })
        });
        let query = json!({
            "cohort": cohort, "returned": returned, "from": day(from), "to": day(to), "days": days,
        });
        let reply = ask(app, "retention", query.clone()).ok();
        assert_eq!(reply["cohorts"], Value::from_iter(cohorts), "{query}");
    }
}

fn check_against_sets(app: &Client, seed: u64, rounds: usize) {
    let mut model = Model::marked_on(app, seed);
    for _ in 0..rounds {
        model.check_funnel(app);
        model.check_ordered_funnel(app);
        model.check_retention(app);
    }
}

#[test]
fn random_questions_agree_with_plain_sets() {
    let (_redis, _project, app) = start();
    check_against_sets(&app, 1, 25);
}

#[test]
fn random_questions_agree_where_a_partition_outgrows_its_chunk() {
    let (redis, _project, app) = start();
    nearly_fill_first_chunk(&redis);
    check_against_sets(&app, 2, 10);
    assert_eq!(redis.keys("tb:aud:{0}:all:*").len(), 2);
}

#[test]
fn random_questions_agree_on_a_cluster() {
    let cluster = Cluster::start();
    check_against_sets(&Project::new(&cluster.url()).serve(), 3, 10);
    assert!(cluster.nodes.iter().all(|node| !node.keys("tb:aud:*").is_empty()));
}

#[test]
#[ignore = "needs REDIS_SERVER to be Redis 8.2 or later, for all of BITOP's operators"]
fn every_operator_agrees_with_bitop() {
    let (redis, _project, app) = start();
    let mut model = Model::marked_on(&app, 4);
    let today = jiff::Timestamp::now().as_second() / 86_400;
    for operator in OPERATORS.repeat(10) {
        let operands: Vec<_> = (0..model.rng.usize(2..=5))
            .map(|_| (model.event(), model.rng.i64(OLDEST..=0)))
            .collect();
        let mut expected = Vec::new();
        for stem in (0..16).map(|partition| format!("tb:aud:{{{partition:x}}}")) {
            let keys =
                operands.iter().map(|(event, day)| format!("{stem}:e:{event}:{}:0", today + day));
            let keys: Vec<_> = keys.collect();
            let words =
                ["BITOP", operator, "result"].into_iter().chain(keys.iter().map(|key| &**key));
            redis.run(&words.collect::<Vec<_>>());
            let bits: Vec<u8> = redis.get(&["GETRANGE", "result", "0", "-1"]);
            let actors: Vec<String> = redis.get(&["LRANGE", &format!("{stem}:actors"), "0", "-1"]);
            let is_set =
                |at: usize| bits.get(at / 8).is_some_and(|byte| byte & 0x80 >> (at % 8) != 0);
            expected
                .extend((0..actors.len()).filter(|&at| is_set(at)).map(|at| actors[at].clone()));
        }
        expected.sort();
        let operands: Vec<_> = operands.iter().map(|&(event, day)| on(event, day, day)).collect();
        assert_eq!(list(&app, json!({ operator: operands })), expected, "{operator} {operands:?}");
    }
}
