//! The Lua scripts, embedded in the binary.
//!
//! Redis has no `require`, so each script is sent as a bundle: the modules that it needs, and a small
//! `require` that runs a module the first time that a call asks for it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::redis::Script;

macro_rules! scripts {
    ($($constant:ident = $path:literal;)*) => {$(
        pub static $constant: LazyLock<Script> =
            LazyLock::new(|| bundle($path, include_str!(concat!("../../lua/", $path, ".lua"))));
    )*};
}

macro_rules! modules {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("../../lua/", $path, ".lua")))),*]
    };
}

scripts! {
    AUDIENCE_ERASE = "audiences/erase";
    AUDIENCE_MARK = "audiences/mark";
    AUDIENCE_UNMARK = "audiences/unmark";
    BUCKET_PRUNE = "records/buckets/prune";
    BUCKET_READ = "records/buckets/read";
    BUCKET_UPGRADE = "records/buckets/upgrade";
    IMPORT_SWAP = "imports/swap";
    LIMIT_CHARGE = "limits/charge";
    LIMIT_CHECK = "limits/check";
    LIMIT_HIT = "limits/hit";
    LIMIT_READ = "limits/read";
    LIMIT_REFUND = "limits/refund";
    LIMIT_SETTLE = "limits/settle";
    LIMIT_TALLY = "limits/tally";
    RANKING_OFFER = "rankings/offer";
    RANKING_SET_ASIDE = "rankings/set_aside";
    RECORD_ADD_ACTORS = "records/add_actors";
    RECORD_DELETE = "records/delete";
    RECORD_HASH_PAGE = "records/hash_page";
    RECORD_LOAD = "records/load";
    RECORD_REMOVE_ACTOR = "records/remove_actor";
    RECORD_UPDATE = "records/update";
    RECORD_UPGRADE = "records/upgrade";
    REGISTRY_SWAP = "registry/swap";
}

/// What scripts may require: each module's path below `lua/`, and its source.
const MODULES: &[(&str, &str)] = modules![
    "lib/bit_writer",
    "lib/bits",
    "lib/clock",
    "lib/decimal",
    "lib/wide",
    "limits/claims",
    "limits/fast_hit",
    "limits/general",
    "limits/limiter",
    "limits/period",
    "limits/reservation",
    "limits/ring",
    "limits/ring_format",
    "limits/slots",
    "limits/snapshot",
    "records/answer",
    "records/apply",
    "records/effect",
    "records/entry",
    "records/fast_increment/keyed",
    "records/fast_increment/packed",
    "records/general",
    "records/marker",
    "records/memberships",
    "records/placement",
    "records/placement/keyed",
    "records/placement/packed",
    "records/placement/paged",
];

const REQUIRE: &str = include_str!("../../lua/lib/require.lua");
const MODULES_GO_HERE: &str = "  -- The modules go here.\n";

fn bundle(name: &'static str, script: &str) -> Script {
    // Redis reads a script's flags from its first line only.
    let (flags, body) = script.split_once('\n').expect("a script has more than one line");
    let mut needed = BTreeSet::new();
    find_modules(body, &mut needed);

    let mut source = format!("{flags}\n");
    if !needed.is_empty() {
        let (opening, closing) = REQUIRE.split_once(MODULES_GO_HERE).expect("it has the line");
        source.push_str(opening);
        for (path, module) in needed {
            source.push_str(&format!("if path == \"{path}\" then\n{module}end\n"));
        }
        source.push_str(closing);
    }
    source.push_str(body);
    Script::new(name, source)
}

/// Adds the modules that `source` requires, and those that they require.
fn find_modules(source: &str, found: &mut BTreeSet<(&'static str, &'static str)>) {
    for call in source.split("require(\"").skip(1) {
        let (wanted, _) = call.split_once('"').expect("the name ends with a quote");
        let module = MODULES.iter().find(|(path, _)| *path == wanted);
        let &(path, module) = module.expect("a script requires only listed modules");
        if found.insert((path, module)) {
            find_modules(module, found);
        }
    }
}
