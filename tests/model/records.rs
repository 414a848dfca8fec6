//! Random writes to random layouts, against plain `i128` arithmetic.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::layouts::{Field, Version, range};
use super::relay::{Relay, Scripts};
use crate::support::{Client, KEYED, PACKED, PAGED, Project, Redis, day, until};

/// The first three share a page. The first and the last share a bucket, and so do 1 and 61 for
/// their days.
const IDS: [u64; 4] = [0, 1, 61, 1_000_136];

/// A field's identity, and an index into it.
type Place = (usize, usize);
type Numbers = HashMap<Place, i128>;

#[derive(Clone, Debug)]
struct Write {
    id: u64,
    /// `true` sets, and `false` adds.
    changes: Vec<(Place, bool, i128)>,
    expect: Option<(Place, i128)>,
}

#[derive(Clone, Default)]
struct Record {
    exists: bool,
    values: Numbers,
    today: Numbers,
}

struct Model {
    versions: Vec<Version>,
    records: HashMap<u64, Record>,
}

impl Record {
    /// The record after the write and the outcomes, or the code of the refusal.
    fn after(&self, version: &Version, write: &Write) -> Result<(Self, Value), &'static str> {
        if write
            .expect
            .is_some_and(|(place, value)| *self.values.get(&place).unwrap_or(&0) != value)
        {
            return Err("expectation_failed");
        }
        let (mut next, mut outcomes) = (Self { exists: true, ..self.clone() }, Map::new());
        for &(place, sets, amount) in &write.changes {
            let (field, old) =
                (version.field(place.0).unwrap(), *self.values.get(&place).unwrap_or(&0));
            let wanted = if sets { amount } else { old + amount };
            let (new, outcome) = match field.overflow {
                _ if (field.min..=field.max).contains(&wanted) => (wanted, "applied"),
                "sat" => (wanted.clamp(field.min, field.max), "saturated"),
                "wrap" => ((wanted - field.min).rem_euclid(1 << field.bits) + field.min, "wrapped"),
                _ => return Err("overflow"),
            };
            next.values.insert(place, new);
            outcomes.insert(label(field, place.1), outcome.into());
            if version.daily && !sets && field.overflow != "wrap" {
                let (min, max) = range(true, (field.bits + 1).min(64));
                let net = next.today.entry(place).or_default();
                *net = (*net + new - old).clamp(min, max);
            }
        }
        Ok((next, outcomes.into()))
    }
}

fn label(field: &Field, index: usize) -> String {
    field.len.map_or(field.name.clone(), |_| format!("{}.{index}", field.name))
}

fn render<'a>(fields: impl IntoIterator<Item = &'a Field>, numbers: &Numbers) -> Value {
    let fields = fields.into_iter().map(|field| {
        let number = |index| json!(*numbers.get(&(field.identity, index)).unwrap_or(&0) as i64);
        (
            field.name.clone(),
            field.len.map_or_else(|| number(0), |len| (0..len).map(number).collect()),
        )
    });
    Value::Object(fields.collect())
}

impl Model {
    fn latest(&self) -> &Version {
        self.versions.last().unwrap()
    }

    fn path(&self, id: u64) -> String {
        format!("/{}", self.latest().name.replace('/', &format!("/{id}/")))
    }

    /// A write to fields that both `known` and the latest version have, with amounts near the edges.
    fn invent(&self, rng: &mut Rng, known: &Version) -> Write {
        let id = rng.choice(IDS).unwrap();
        let fields =
            known.fields.iter().filter(|field| self.latest().field(field.identity).is_some());
        let mut places: Vec<_> =
            fields.flat_map(|f| (0..f.len.unwrap_or(1)).map(|index| (f.identity, index))).collect();
        rng.shuffle(&mut places);
        let value = |place: &Place| {
            self.records.get(&id).and_then(|record| record.values.get(place)).copied().unwrap_or(0)
        };
        let expect = (rng.u8(..8) == 0).then(|| (places[0], value(&places[0]) ^ rng.i128(0..2)));
        let changes = places.iter().take(rng.usize(1..4)).map(|place| {
            let (field, sets) = (self.latest().field(place.0).unwrap(), rng.u8(..4) == 0);
            let base = if sets { 0 } else { value(place) };
            let (anywhere, huge) = (rng.i128(field.min..=field.max) - base, rng.i64(..).into());
            let aims = [
                0,
                0,
                0,
                field.max - base,
                field.min - base,
                anywhere,
                huge,
                i64::MIN.into(),
                i64::MAX.into(),
            ];
            let amount = rng.choice(aims).unwrap() + rng.i128(-2..=2);
            (*place, sets, amount.clamp(i64::MIN.into(), i64::MAX.into()))
        });
        Write { id, changes: changes.collect(), expect }
    }

    /// An instance may lag, so the reply must be right for some version from `known` on.
    fn settle(&mut self, known: &Version, write: &Write, reply: &Value) {
        let record = self.records.entry(write.id).or_default();
        for version in &self.versions[known.number as usize - 1..] {
            match record.after(version, write) {
                Ok((next, outcomes))
                    if reply["outcomes"] == outcomes
                        && reply["values"] == render(&version.fields, &next.values) =>
                {
                    return *record = next;
                }
                Err(code) if reply["code"] == code => return,
                _ => {}
            }
        }
        panic!("{write:?} on {:?} gave {reply}\n{:#?}", record.values, self.versions);
    }

    /// Writes through an instance that started with version `known`, using that version's names.
    fn exercise(&mut self, rng: &mut Rng, app: &Client, known: usize) {
        let known = self.versions[known].clone();
        let body = |write: &Write| {
            let mut body = json!({ "incr": {}, "set": {}, "expect": {} });
            let expect = write.expect.map(|(place, value)| (place, "expect", value));
            let changes = write
                .changes
                .iter()
                .map(|&(place, sets, amount)| (place, if sets { "set" } else { "incr" }, amount));
            for (place, member, amount) in changes.chain(expect) {
                body[member][label(known.field(place.0).unwrap(), place.1)] = json!(amount as i64);
            }
            body
        };
        match rng.u8(..20) {
            0 => {
                let id = rng.choice(IDS).unwrap();
                app.call("DELETE", &self.path(id)).ok();
                self.records.remove(&id);
            }
            1..10 => {
                let write = self.invent(rng, &known);
                self.settle(
                    &known,
                    &write,
                    &app.send("PATCH", &self.path(write.id), body(&write)).json,
                );
            }
            _ => {
                // Runs of equal updates, which the script may apply as their sum.
                let writes: Vec<_> =
                    (0..3).flat_map(|_| vec![self.invent(rng, &known); rng.usize(1..5)]).collect();
                let updates = writes.iter().map(|write| {
                    let mut update = body(write);
                    update["id"] = write.id.into();
                    update
                });
                let path = format!("/{}:batchUpdate", known.name);
                let reply =
                    app.send("POST", &path, json!({ "updates": updates.collect::<Vec<_>>() })).ok();
                for (position, write) in writes.iter().enumerate() {
                    self.settle(&known, write, &reply["results"][position]);
                }
            }
        }
    }

    /// `app` must know the latest version.
    fn compare(&self, app: &Client) {
        let latest = self.latest();
        for id in IDS {
            let record = self.records.get(&id).cloned().unwrap_or_default();
            let values = render(&latest.fields, &record.values);
            app.get(&self.path(id))
                .status(200)
                .has(json!({ "exists": record.exists, "values": values }));
            if latest.daily {
                let sliced = latest.fields.iter().filter(|field| field.overflow != "wrap");
                let today = if latest.total { render(sliced, &record.today) } else { values };
                assert_eq!(
                    app.get(&format!("{}:history", self.path(id))).ok()["days"][6]["values"],
                    today,
                    "{:#?}",
                    self.versions
                );
            }
        }
    }
}

fn models(rng: &mut Rng, count: usize, placement: &'static str) -> Vec<Model> {
    day(0);
    let model = |case| Model {
        versions: vec![Version::random(rng, format!("case{case}/r"), placement)],
        records: HashMap::new(),
    };
    (0..count).map(model).collect()
}

fn project(relay: &Relay, models: &[Model]) -> Project {
    let files: Vec<_> =
        models.iter().flat_map(|model| &model.versions).map(Version::file).collect();
    Project::new(&relay.url()).layouts(&files)
}

/// Learns the script's hash from a write in a namespace that the model does not use.
fn update_script(relay: &Relay) -> String {
    let app = Project::new(&relay.url()).flags(&["--namespace", "probe"]).serve();
    relay.script_run_by(|| app.post("/posts/1/stats/likes:incr"))
}

/// The update script answers an increment that took the fast path with a bare string.
#[track_caller]
fn assert_both_paths_ran(relay: &Relay, update_script: &str) {
    let answers = relay.take_answers(update_script);
    let is_fast = |answer| matches!(answer, &redis::Value::BulkString(_));
    assert!(answers.iter().any(is_fast), "the fast path never ran");
    assert!(!answers.iter().all(is_fast), "the general path never ran");
}

#[test]
fn random_writes_to_keyed_layouts_match_the_model() {
    random_writes(KEYED);
}

#[test]
fn random_writes_to_paged_layouts_match_the_model() {
    random_writes(PAGED);
}

#[test]
fn random_writes_to_packed_layouts_match_the_model() {
    random_writes(PACKED);
}

#[test]
fn changing_keyed_layouts_with_old_and_new_instances_match_the_model() {
    chains_of_changes(KEYED);
}

#[test]
fn changing_paged_layouts_with_old_and_new_instances_match_the_model() {
    chains_of_changes(PAGED);
}

#[test]
fn changing_packed_layouts_with_old_and_new_instances_match_the_model() {
    chains_of_changes(PACKED);
}

fn random_writes(placement: &'static str) {
    let rng = &mut Rng::with_seed(2);
    let redis = Redis::start();
    let relay = Relay::before(&redis, Scripts::Unchanged);
    let update_script = update_script(&relay);
    let mut models = models(rng, 36, placement);
    let original = project(&relay, &models);
    let app = original.serve();
    for model in &mut models {
        for _ in 0..3 {
            (0..12).for_each(|_| model.exercise(rng, &app, 0));
            model.compare(&app);
        }
    }
    assert_both_paths_ran(&relay, &update_script);

    // Import encodes values without the script, so they take that way as well.
    let copy = project(&relay, &models).flags(&["--namespace", "copy"]);
    for model in &models {
        let name = &model.latest().name;
        copy.write("dump", original.run(&["export", name]).ok());
        copy.run(&["import", name, "dump"]).ok();
    }
    let app = copy.serve();
    models.iter().for_each(|model| model.compare(&app));
}

fn chains_of_changes(placement: &'static str) {
    let rng = &mut Rng::with_seed(4);
    let redis = Redis::start();
    let relay = Relay::before(&redis, Scripts::Unchanged);
    let update_script = update_script(&relay);
    let mut models = models(rng, 10, placement);
    let mut apps = Vec::new();
    for round in 0..5 {
        for model in models.iter_mut().filter(|_| round > 0) {
            model.versions.push(model.latest().next(rng));
        }
        // Only `migrate` registers a version that drops a field. It is cut short, leaving most keys
        // to be upgraded when they are written, except in the last round.
        let project = project(&relay, &models);
        let mut migrate = project.command(&["migrate", "--allow-drop"]);
        let mut migrate =
            crate::support::Process::spawn(migrate.stdout(std::process::Stdio::null()));
        until("every new version is registered", || {
            let entries: HashMap<String, String> = redis.get(&["HGETALL", "tb:layouts"]);
            entries
                .values()
                .filter(|entry| entry.contains(&format!("\"version\":{}", round + 1)))
                .count()
                == models.len()
        });
        if round < 4 {
            migrate.kill();
        }
        apps.push(project.serve());

        for _ in 0..10 {
            for model in &mut models {
                let instance = rng.usize(..apps.len());
                model.exercise(rng, &apps[instance], instance);
            }
        }
        assert!(round < 4 || migrate.wait().success());
        models.iter().for_each(|model| model.compare(&apps[round]));
    }
    assert_both_paths_ran(&relay, &update_script);
}
