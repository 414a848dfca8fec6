//! `tallybit init`

use std::fs;
use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;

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
        let migrations = self.directory.join("migrations");
        let config = self.directory.join("tallybit.toml");
        let mut files = Vec::new();
        for (name, text) in directory::BUILT_IN {
            files.push(NewFile { path: migrations.join(name), text });
        }
        files.push(NewFile { path: config.clone(), text: config::BUILT_IN });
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
            "\nServe them with: tallybit serve --migrations {} --config {}",
            migrations.display(),
            config.display()
        )?;
        Ok(())
    }
}
