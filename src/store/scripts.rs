//! The Lua scripts, embedded. A script's `-- uses:` line is replaced by the helpers that it names.

use std::sync::LazyLock;

use super::link::Script;

macro_rules! helpers {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../lua/lib/", $name, ".lua")))),*]
    };
}

macro_rules! scripts {
    ($($constant:ident = $name:literal;)*) => {$(
        pub static $constant: LazyLock<Script> =
            LazyLock::new(|| assemble(include_str!(concat!("../../lua/", $name, ".lua"))));
    )*};
}

const HELPERS: &[(&str, &str)] = helpers![
    "bits", "clock", "counter", "general", "limiter", "marker", "members", "ring", "stored", "wide"
];

scripts! {
    AUDIENCE_ERASE = "audience_erase";
    AUDIENCE_MARK = "audience_mark";
    AUDIENCE_UNMARK = "audience_unmark";
    IMPORT_ACTORS = "import_actors";
    IMPORT_SWAP = "import_swap";
    RECORD_DELETE = "record_delete";
    RECORD_DISOWN = "record_disown";
    RECORD_UPDATE = "record_update";
    RECORD_UPGRADE = "record_upgrade";
    REGISTRY_SWAP = "registry_swap";
    WINDOW_CHECK = "window_check";
    WINDOW_HIT = "window_hit";
    WINDOW_READ = "window_read";
    WINDOW_REFUND = "window_refund";
}

fn assemble(script: &str) -> Script {
    let helper = |name| {
        let found = HELPERS.iter().find(|(helper, _)| *helper == name);
        found.expect("a script uses only listed helpers").1
    };
    let lines = script.lines().map(|line| match line.trim_start().strip_prefix("-- uses:") {
        Some(names) => names.split_whitespace().map(helper).collect(),
        None => format!("{line}\n"),
    });
    Script::new(lines.collect())
}
