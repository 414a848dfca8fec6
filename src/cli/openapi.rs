//! `tallybit openapi`

use std::io::{Write, stdout};
use std::sync::Arc;

use super::shared::Shared;
use crate::server::docs;

pub fn run(shared: &Shared) -> anyhow::Result<()> {
    let layouts = shared.layouts()?;
    let latest: Vec<_> = layouts.iter().map(|files| Arc::clone(files.lineage.latest())).collect();
    let document = docs::document(&latest);
    writeln!(stdout(), "{document:#}")?;
    Ok(())
}
