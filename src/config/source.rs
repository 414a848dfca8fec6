//! The text of one TOML file, and errors that point into it.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;

#[derive(Clone, PartialEq)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let name = path.display().to_string();
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, text })
    }

    pub fn built_in(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), text: text.to_owned() }
    }

    /// The parser's own rendering is not used: it quotes the line, where a secret may have been pasted.
    pub(super) fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        let place = |error: &toml::de::Error| error.span().unwrap_or_default();
        let parser = toml::Deserializer::parse(&self.text)
            .map_err(|error| self.error(place(&error), error.message()))?;
        serde_path_to_error::deserialize(parser).map_err(|error| {
            // Spans reach serde as members with private names.
            let path = error.path().to_string();
            let path: Vec<_> =
                path.split('.').filter(|part| !part.is_empty() && !part.starts_with('$')).collect();
            let cause = error.inner().message().replacen(" field `", " key `", 1);
            match path.join(".").as_str() {
                "" => self.error(place(error.inner()), cause),
                path => self.error(place(error.inner()), format!("at `{path}`: {cause}")),
            }
        })
    }

    pub(super) fn error(&self, span: Range<usize>, cause: impl Display) -> anyhow::Error {
        let line = 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        anyhow!("{}:{line}: {cause}", self.name)
    }
}
