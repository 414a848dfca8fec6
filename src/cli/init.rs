//! `tallybit init`

use std::fs;
use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;

use crate::config::{layouts, rules};

#[derive(Args)]
pub struct Init {
    /// Created if it is missing. No file in it is overwritten
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl Init {
    pub fn run(self) -> anyhow::Result<()> {
        let (migrations, config) =
            (self.directory.join("migrations"), self.directory.join("tallybit.toml"));
        let mut files =
            Vec::from(layouts::BUILT_IN.map(|(name, text)| (migrations.join(name), text)));
        files.push((config.clone(), rules::BUILT_IN));
        if let Some((path, _)) = files.iter().find(|(path, _)| path.exists()) {
            bail!("{} exists already; nothing was written", path.display());
        }
        fs::create_dir_all(&migrations)
            .with_context(|| format!("cannot create {}", migrations.display()))?;
        for (path, text) in files {
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
            writeln!(stdout(), "wrote {}", path.display())?;
        }
        let (migrations, config) = (migrations.display(), config.display());
        Ok(writeln!(
            stdout(),
            "\nServe them with: tallybit serve --migrations {migrations} --config {config}"
        )?)
    }
}
