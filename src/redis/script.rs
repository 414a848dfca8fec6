//! The Lua scripts, embedded in the binary.
//!
//! Redis has no `require`, so each script is sent as a bundle: the modules that it needs, and a small
//! `require` that runs a module the first time that a call asks for it.

use std::collections::BTreeSet;

use include_dir::{Dir, include_dir};

/// The modules that scripts may require are found here, by their paths.
static LUA: Dir = include_dir!("$CARGO_MANIFEST_DIR/lua");

const REQUIRE: &str = include_str!("../../lua/lib/require.lua");
const MODULES_GO_HERE: &str = "  -- The modules go here.\n";

pub struct Script {
    /// For logs.
    pub(super) name: &'static str,
    pub(super) source: String,
    pub(super) hash: String,
}

impl Script {
    pub fn new(name: &'static str, text: &'static str) -> Self {
        let source = bundle(text);
        let hash = redis::Script::new(&source).get_hash().to_owned();
        Self { name, source, hash }
    }

    /// The command on the line that an error from inside the script names.
    pub(super) fn failed_command(&self, error: &str) -> Option<&str> {
        let line: usize =
            error.rsplit_once("@user_script:")?.1.trim_end_matches('.').parse().ok()?;
        let (_, rest) =
            self.source.lines().nth(line.checked_sub(1)?)?.split_once("redis.call(\"")?;
        Some(rest.split_once('"')?.0)
    }
}

/// The script at this path below `lua/`, as the value of a `static`.
macro_rules! script {
    ($path:literal) => {
        std::sync::LazyLock::new(|| {
            let text = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/lua/", $path, ".lua"));
            $crate::redis::Script::new($path, text)
        })
    };
}

pub(crate) use script;

fn bundle(script: &'static str) -> String {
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
    source
}

/// Adds the modules that `source` requires, and those that they require.
fn find_modules(source: &'static str, found: &mut BTreeSet<(&'static str, &'static str)>) {
    for call in source.split("require(\"").skip(1) {
        let (path, _) = call.split_once('"').expect("the name ends with a quote");
        let file = LUA.get_file(format!("{path}.lua")).expect("a script requires what exists");
        let module = file.contents_utf8().expect("a module is text");
        if found.insert((path, module)) {
            find_modules(module, found);
        }
    }
}
