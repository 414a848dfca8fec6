//! Finds a site's layout files and its config file, and says which were read.

use std::path::{Path, PathBuf};
use std::slice;

use clap::Args;

use crate::layouts::directory::{self, LayoutFiles};
use crate::server::config;
use crate::source::Source;

/// The names that `init` gives, and that are looked for in the working directory.
pub const CONFIG_FILE: &str = "tallybit.toml";
pub const MIGRATIONS: &str = "migrations";

#[derive(Args)]
pub struct Site {
    /// The directory of layout files [default: migrations/ beside ./tallybit.toml, else the built-in layouts]
    #[arg(long, global = true, value_name = "DIR")]
    migrations: Option<PathBuf>,
    /// The file of policies and tokens [default: ./tallybit.toml, else the built-in one]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// Where a command says which files it read.
#[derive(Clone, Copy)]
pub enum Notices {
    Log,
    StandardError,
}

impl Site {
    /// `None` for the built-in one.
    pub fn config_path(&self) -> Option<&Path> {
        self.config.as_deref().or_else(|| present(CONFIG_FILE))
    }

    pub fn config(&self, notices: Notices) -> anyhow::Result<Source> {
        let Some(path) = self.config_path() else {
            notices.say("using the built-in config");
            return Ok(config::built_in());
        };
        let source = Source::read(path)?;
        notices.say_read("the config", slice::from_ref(&source));
        Ok(source)
    }

    pub fn layouts(&self, notices: Notices) -> anyhow::Result<LayoutFiles> {
        // Many other programs have a folder of this name, so it counts only beside a config file.
        let beside_config = || present(CONFIG_FILE).and(present(MIGRATIONS));
        let Some(path) = self.migrations.as_deref().or_else(beside_config) else {
            notices.say("using the built-in layouts");
            let config = self.config_path().unwrap_or(Path::new(CONFIG_FILE));
            let unread = config.with_file_name(MIGRATIONS);
            if unread.is_dir() {
                notices.say(&format!("{} is not read without --migrations", unread.display()));
            }
            return Ok(directory::built_in());
        };
        let listing = directory::read(path)?;
        notices.say_read("the layouts", &listing.sources);
        if listing.sources.is_empty() {
            notices.warn(&format!("{} has no layout files", path.display()));
        }
        for path in &listing.passed_over {
            let kind = if path.is_dir() { "a folder" } else { "not a .toml file" };
            notices.warn(&format!("{} is not read: it is {kind}", path.display()));
        }
        LayoutFiles::parse(&listing.sources)
    }
}

/// A link that leads nowhere counts too, so that reading it fails and no built-in file stands in.
fn present(name: &str) -> Option<&Path> {
    Some(Path::new(name)).filter(|path| path.symlink_metadata().is_ok())
}

impl Notices {
    pub fn say(self, text: &str) {
        match self {
            Self::Log => tracing::info!("{text}"),
            Self::StandardError => eprintln!("{text}"),
        }
    }

    /// Names the files that `what` was read from, if there are any.
    pub fn say_read(self, what: &str, sources: &[Source]) {
        let names: Vec<_> = sources.iter().map(|source| source.name.as_str()).collect();
        if !names.is_empty() {
            self.say(&format!("read {what} from {}", names.join(", ")));
        }
    }

    fn warn(self, text: &str) {
        match self {
            Self::Log => tracing::warn!("{text}"),
            Self::StandardError => eprintln!("warning: {text}"),
        }
    }
}
