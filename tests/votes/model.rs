//! Seeded votes, changes of parent, deletes and imports, through instances that get killed and a
//! proxy that loses replies. At rest, an export of the posts must explain everything else.

use std::collections::{BTreeMap, BTreeSet};
use std::slice;
use std::sync::RwLock;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{assert_top, project, wait_until_drained};
use crate::faults::rig::Proxy;
use crate::support::{Client, Cluster, PACKED, PLACEMENTS, Project, Redis, day, in_parallel};

const POSTS: u32 = 24;
const PARENT_IDS: u32 = 4;
const THREADS: usize = 4;
const STEPS: usize = 600;

/// Values that are not 0, by layout, id, day or "total", and field.
type Table = BTreeMap<(&'static str, String, String, &'static str), i64>;

fn random_parents(rng: &mut Rng) -> Value {
    let name = ["author", "community"][rng.usize(..2)];
    json!({ name: (rng.u8(..6) > 0).then(|| format!("p{}", rng.u32(..PARENT_IDS))) })
}

/// Whatever the reply is, or if there is none, the parents must end up right.
fn random_request(client: &Client, rng: &mut Rng) {
    let post = format!("/t/{}/r", rng.u32(..POSTS));
    let field = ["up", "down", "views", "poll.0", "poll.1"][rng.usize(..5)];
    let actor = format!("{post}/{field}/actors/{}", rng.u8(..5));
    let at = format!("{}T00:00:00Z", day(-rng.i64(0..4)));
    let _ = match rng.u8(..20) {
        0 => client.try_send("DELETE", &post, ""),
        1 => client.try_send("PUT", &format!("{post}/{field}"), json!({ "value": rng.u8(..) })),
        2 | 3 => client.try_send("DELETE", &actor, ""),
        4..9 => client.try_send("PUT", &format!("{post}:parents"), random_parents(rng)),
        9..14 => {
            client.try_send("PATCH", &post, json!({ "incr": { field: rng.i8(-9..30) }, "at": at }))
        }
        _ => client.try_send("PUT", &actor, ""),
    };
}

fn random_import(project: &Project, name: &str, rng: &mut Rng) {
    let line = json!({
        "id": rng.u32(..POSTS),
        "values": { "up": rng.u8(1..), "views": rng.u8(..) },
        "days": { day(-rng.i64(0..4)): { "down": rng.i8(..) } },
        "parents": random_parents(rng),
        "actors": { "up": [rng.u8(..5)] },
    });
    project.write(name, line.to_string());
    project.run(&["import", "t/r", name, "--mode", ["set", "add", "replace"][rng.usize(..3)]]);
}

fn export(project: &Project, layout: &str) -> Vec<Value> {
    project
        .run(&["export", layout])
        .ok()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// Adds one field of an exported record, with its days, to a parent's.
fn add_to(
    table: &mut Table,
    (layout, id, to): (&'static str, &Value, &'static str),
    record: &Value,
    from: &str,
) {
    let Some(id) = id.as_str() else { return };
    let days = record["days"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(day, values)| (day.as_str(), values));
    for (part, values) in days.chain([("total", &record["values"])]) {
        *table.entry((layout, id.into(), part.into(), to)).or_default() +=
            values[from].as_i64().unwrap_or(0);
    }
    table.retain(|_, value| *value != 0);
}

fn assert_explained(project: &Project, app: &Client) {
    let posts = export(project, "t/r");
    let (mut expected, mut found) = (Table::new(), Table::new());
    for (parent, layout, to, from) in [
        ("author", "u/k", "karma", "score"),
        ("author", "u/k", "views", "views"),
        ("community", "c/t", "score", "score"),
    ] {
        for post in &posts {
            add_to(&mut expected, (layout, &post["parents"][parent], to), post, from);
        }
        for record in export(project, layout) {
            add_to(&mut found, (layout, &record["id"], to), &record, to);
        }
    }
    assert!(expected.len() > 20, "{expected:?}");
    assert_eq!(found, expected);
    for author in export(project, "u/k") {
        let children = posts.iter().filter(|post| post["parents"]["author"] == author["id"]);
        assert_eq!(author["children"].as_u64().unwrap_or(0), children.count() as u64, "{author}");
    }

    for post in &posts {
        for choice in [["up", "down"], ["poll.0", "poll.1"]] {
            let voters: Vec<_> = choice
                .iter()
                .flat_map(|field| post["actors"][field].as_array())
                .flatten()
                .collect();
            assert_eq!(
                BTreeSet::from_iter(voters.iter().map(|voter| voter.as_str())).len(),
                voters.len(),
                "{post}"
            );
        }
    }
    for community in (0..PARENT_IDS).map(|id| Some(format!("p{id}"))).chain([None]) {
        let belongs = |post: &&Value| {
            community.as_ref().is_none_or(|id| post["parents"]["community"] == **id)
        };
        let standing = |post: &Value| {
            Some((-post["values"]["score"].as_i64()?, post["id"].as_str()?.to_owned()))
        };
        let standings = posts.iter().filter(belongs).filter_map(standing);
        let positive: BTreeSet<_> = standings.filter(|(score, _)| *score < 0).collect();
        let words: Vec<_> = positive.iter().map(|(score, id)| format!("{id}={}", -score)).collect();
        let parent = community.map(|id| format!("&parent=community:{id}")).unwrap_or_default();
        assert_top(app, &format!("limit=100{parent}"), &words.join(" "));
    }
}

fn run_traffic(project: &Project, seed: u64, meanwhile: impl Fn(usize) + Sync) {
    let instances = [(); 3].map(|()| RwLock::new(project.serve()));
    in_parallel(THREADS, STEPS, |step| {
        let mut rng = Rng::with_seed(seed << 32 | step as u64);
        let instance = &instances[rng.usize(..instances.len())];
        meanwhile(step);
        if step % 60 == 59 {
            let next = project.serve();
            std::mem::replace(&mut *instance.write().unwrap(), next).process.kill();
        } else if step % 50 == 25 {
            random_import(project, &format!("{step}.ndjson"), &mut rng);
        } else {
            let client = Client::clone(&instance.read().unwrap());
            random_request(&client, &mut rng);
        }
    });
    for instance in instances {
        instance.into_inner().unwrap().process.kill();
    }
}

#[test]
fn through_kills_and_lost_replies_each_parent_is_the_sum_of_its_children() {
    for (seed, placement) in (1..).zip(PLACEMENTS) {
        let redis = Redis::start();
        let proxy = Proxy::before(&redis);
        run_traffic(&project(&proxy.url(), placement), seed, |step| {
            proxy.lose_every(if step < 20 { 0 } else { 97 })
        });
        assert!(proxy.lost() > 5, "{}", proxy.lost());
        let project = project(&redis.url(), placement);
        let app = project.serve();
        wait_until_drained(slice::from_ref(&redis));
        assert_explained(&project, &app);
    }
}

#[test]
fn so_it_is_through_kills_on_a_cluster() {
    let cluster = Cluster::start();
    let project = project(&cluster.url(), PACKED);
    run_traffic(&project, 4, |_| {});
    let app = project.serve();
    wait_until_drained(&cluster.nodes);
    assert_explained(&project, &app);
}
