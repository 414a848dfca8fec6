//! `tallybit openapi`

use std::io::{Write, stdout};

use serde_json::Value;

use super::shared::Shared;
use super::site::Notices;
use crate::server::docs;

pub fn run(shared: &Shared) -> anyhow::Result<()> {
    let files = shared.site.layouts(Notices::StandardError)?;
    // It is parsed again to be printed with indentation.
    let document: Value = serde_json::from_str(&docs::document(&files.latest()))?;
    writeln!(stdout(), "{document:#}")?;
    Ok(())
}
