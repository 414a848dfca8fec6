//! Lists of actors, as they grow from a shared Hash into chunks, and those of earlier formats.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::faults::rig::{in_background, persist};
use crate::support::{Client, KEYED, PACKED, PLACEMENTS, Project, Redis, Service, layout};

const FIELDS: [&str; 2] = ["likes u32 sat", "stars u32 sat len = 40"];
const UUID: &str = "fb7e3c1a-52d4-4f0e-9a61-c3d2e1f00a9b";

fn start(placement: &str) -> (Service, Redis, Project) {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[layout("t/r", 1, placement, &FIELDS)]);
    (project.serve(), redis, project)
}

/// `between_pages` runs after each page.
fn listed(app: &Client, value: &str, mut between_pages: impl FnMut()) -> BTreeSet<String> {
    let (mut actors, mut cursor) = (BTreeSet::new(), String::new());
    loop {
        let page = app.get(&format!("/t/{value}/actors?limit=50{cursor}")).ok();
        actors.extend(
            page["actors"].as_array().unwrap().iter().map(|id| id.as_str().unwrap().to_owned()),
        );
        let Some(next) = page["cursor"].as_str() else { return actors };
        cursor = format!("&cursor={next}");
        between_pages();
    }
}

fn import(project: &Project, id: u32, actors: impl Iterator<Item = u32>) {
    let line = json!({ "id": id, "actors": { "likes": Vec::from_iter(actors) } });
    project.write("in", line.to_string());
    project.run(&["import", "t/r", "in"]).ok();
}

/// Many are the start of another, or another spelling of the same number.
fn random_actor(rng: &mut Rng, crowd: u32) -> String {
    let number = rng.u32(..crowd);
    match rng.u8(..8) {
        0 => format!("00{number}"),
        1 => format!("{}{number:04}", &UUID[..32]),
        2 => format!("{}{number:04}", &UUID[..32]).to_uppercase(),
        3 => "a".repeat(1 + number as usize),
        4 => (u64::MAX - u64::from(number)).to_string(),
        _ => (number * 96).to_string(),
    }
}

#[test]
fn seeded_likes_and_take_backs_of_any_ids_match_a_model() {
    for (seed, placement) in (1..).zip(PLACEMENTS) {
        let (app, redis, project) = start(placement);
        let mut rng = Rng::with_seed(seed);
        let mut model = BTreeMap::<String, BTreeSet<String>>::new();
        for _ in 0..1_200 {
            let (id, crowd) = [(1, 1), (2, 3), (3, 150), (3, 150)][rng.usize(..4)];
            let value = format!("{id}/r/{}", ["likes", "stars.1", "stars.17"][rng.usize(..3)]);
            let (actor, is_like) = (random_actor(&mut rng, crowd), rng.u32(..2 + crowd / 50) > 0);
            let path = format!("/t/{value}/actors/{actor}");
            let actors = model.entry(value).or_default();
            app.get(&path).status(200).has(json!({ "acted": actors.contains(&actor) }));
            let changed = if is_like { actors.insert(actor) } else { actors.remove(&actor) };
            let reply = app.call(if is_like { "PUT" } else { "DELETE" }, &path);
            reply.status(200).has(json!({ "changed": changed, "value": actors.len() }));
        }
        for (value, actors) in &model {
            assert_eq!(&listed(&app, value, || {}), actors, "{value}");
        }
        let export = project.run(&["export", "t/r"]).ok();
        let exported: Value = serde_json::from_str(export.lines().last().unwrap()).unwrap();
        assert_eq!(
            exported["actors"]["stars.17"].as_array().unwrap().len(),
            model["3/r/stars.17"].len()
        );

        (1..=3).for_each(|id| drop(app.call("DELETE", &format!("/t/{id}/r")).ok()));
        assert_eq!(redis.keys("tb:t/r:*"), [""; 0]);
    }
}

#[test]
fn a_listing_misses_nobody_while_the_chunks_split_under_it() {
    let (app, _redis, project) = start(PACKED);
    import(&project, 1, 0..600);
    let mut next = 600;
    let found = listed(&app, "1/r/likes", || {
        if next < 3_000 {
            import(&project, 1, next..next + 400);
            next += 400;
        }
    });
    assert!(next > 2_000 && (0..600).all(|actor| found.contains(&actor.to_string())));
}

#[test]
fn a_long_list_moves_whole_and_without_repeats_while_its_chunks_split() {
    const CROWD: u32 = 60_000;

    let (app, redis, project) = start(KEYED);
    import(&project, 1, 0..CROWD);
    let next = AtomicU32::new(CROWD);
    let like = |client: &Client, _: &mut Rng| {
        let path = format!("/t/1/r/likes/actors/{}", next.fetch_add(1, SeqCst));
        persist(client, "PUT", &path).status(200).has(json!({ "changed": true }));
    };
    project.write("migrations/2.toml", layout("t/r", 2, PACKED, &FIELDS));
    let chunk_count = || redis.get::<u32>(&["HLEN", &redis.keys("*:a")[0]]);
    let chunks_before = chunk_count();
    in_background(4, &[&app], like, || _ = project.run(&["migrate"]).ok());
    assert!(chunk_count() > chunks_before, "no chunk has split");

    let (mut actors, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(query) = cursor {
        let page = app.get(&format!("/t/1/r/likes/actors?limit=1000{query}")).ok();
        let ids = page["actors"].as_array().unwrap().iter();
        actors.extend(ids.map(|id| id.as_str().unwrap().parse::<u32>().unwrap()));
        cursor = page["cursor"].as_str().map(|next| format!("&cursor={next}"));
    }
    actors.sort_unstable();
    assert!(actors.iter().copied().eq(0..next.into_inner()), "{} are listed", actors.len());
    for actor in (0..CROWD).step_by(601) {
        app.get(&format!("/t/1/r/likes/actors/{actor}")).status(200).has(json!({ "acted": true }));
    }
}

#[test]
fn short_lists_share_a_compact_key_and_a_long_one_has_few_fields() {
    let (_app, redis, project) = start(PACKED);
    import(&project, 1, 1_000_000..1_000_010);
    let [shared] = &redis.keys("tb:t/r:{*")[..] else { panic!("there is one key") };
    assert_eq!(redis.get::<String>(&["OBJECT", "ENCODING", shared]), "listpack");

    import(&project, 1, 1_000_000..1_010_000);
    assert_eq!(redis.get::<String>(&["OBJECT", "ENCODING", shared]), "listpack");
    let chunks: Vec<String> = redis.get(&["HVALS", &redis.keys("*:a")[0]]);
    assert!(chunks.len() < 300 && chunks.iter().all(|chunk| chunk.len() < 1_000));
    assert!(project.run(&["inspect", "t/r", "1"]).ok().contains("actors: 10000"));
    project.run(&["erase", "1000005"]).ok();
    assert!(project.run(&["inspect", "t/r", "1"]).ok().contains("actors: 9999"));
}

#[test]
fn actors_of_an_earlier_format_count_beside_new_ones_until_migrate_packs_them() {
    const FILL: &str =
        "for n = 1, ARGV[1] do redis.call('HSET', KEYS[1], n, '\\0\\1\\0\\7\\0\\0\\0\\0') end";

    for (placement, count) in PLACEMENTS.into_iter().zip([700, 700, 3]) {
        let (app, redis, project) = start(placement);
        import(&project, 1, 1_000..1_100);
        let key = redis.keys("*:a").remove(0);
        app.call("DELETE", "/t/1/r").ok();
        redis.run(&["EVAL", FILL, "1", &key, &count.to_string()]);
        app.send("PUT", "/t/1/r/likes", json!({ "value": count })).ok();

        app.call("PUT", "/t/1/r/likes/actors/1").status(200).has(json!({ "changed": false }));
        app.call("DELETE", "/t/1/r/likes/actors/2").status(200).has(json!({ "changed": true }));
        app.call("PUT", "/t/1/r/likes/actors/ana").status(200).has(json!({ "value": count }));
        app.get("/t/1/r/stars.7/actors/2").status(200).has(json!({ "acted": true }));
        assert_eq!(listed(&app, "1/r/likes", || {}).len(), count);

        let export = project.run(&["export", "t/r"]).ok();
        let left = format!("{} actors", count - 1);
        assert!(
            project.run(&["migrate", "--dry-run"]).ok().contains(&format!("would pack {left}"))
        );
        assert!(project.run(&["migrate"]).ok().contains(&format!("packed {left}")));
        assert_eq!(project.run(&["export", "t/r"]).ok(), export);
        assert!(redis.get::<usize>(&["HLEN", &key]) < count / 10 + 1);
        assert!(!project.run(&["migrate"]).ok().contains("actors"));
    }
}

#[test]
fn a_damaged_list_gives_no_answer_and_a_delete_removes_it() {
    let (app, redis, project) = start(PACKED);
    app.call("PUT", "/t/1/r/likes/actors/ana").ok();
    redis.run(&["HSET", &redis.keys("*:l")[0], "1", "junk"]);
    for method in ["GET", "PUT"] {
        app.call(method, "/t/1/r/likes/actors/ana").problem(503, "store_unavailable");
    }
    project.run(&["export", "t/r"]).fails_with(&["the actors of id \"1\""]);
    app.call("DELETE", "/t/1/r").ok();
    app.call("PUT", "/t/1/r/likes/actors/ana").status(200).has(json!({ "changed": true }));
}
