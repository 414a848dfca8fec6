//! `tallybit init`

use std::fs;
use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;

use super::site::{CONFIG_FILE, MIGRATIONS};
use crate::layouts::directory;
use crate::server::config;

#[derive(Args)]
pub struct Init {
    /// Created if it is missing. No file in it is overwritten
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

struct NewFile {
    path: PathBuf,
    text: &'static str,
}

impl Init {
    pub fn run(self) -> anyhow::Result<()> {
        let migrations = self.directory.join(MIGRATIONS);
        let config = self.directory.join(CONFIG_FILE);
        let mut files = Vec::new();
        for (name, text) in directory::BUILT_IN {
            files.push(NewFile { path: migrations.join(name), text });
        }
        files.push(NewFile { path: config, text: config::BUILT_IN });
        if let Some(file) = files.iter().find(|file| file.path.exists()) {
            bail!("{} exists already; nothing was written", file.path.display());
        }

        fs::create_dir_all(&migrations)
            .with_context(|| format!("cannot create {}", migrations.display()))?;
        for NewFile { path, text } in files {
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
            writeln!(stdout(), "wrote {}", path.display())?;
        }
        writeln!(
            stdout(),
            "\nTo serve them, run `tallybit serve` in {}",
            self.directory.display()
        )?;
        Ok(())
    }
}
