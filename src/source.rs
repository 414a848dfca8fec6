//! The text of one file, and errors that point into it.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, anyhow};
use serde::de::DeserializeOwned;
use toml::Spanned;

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

    pub fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        let parser = toml::Deserializer::parse(&self.text)
            .map_err(|error| self.toml_error(&error, error.message()))?;
        serde_path_to_error::deserialize(parser).map_err(|error| {
            // Here a field is a part of a layout, so serde's word for a TOML key would mislead.
            let cause = error.inner().message().replacen(" field `", " key `", 1);
            match key_path(error.path()).as_str() {
                "" => self.toml_error(error.inner(), cause),
                path => self.toml_error(error.inner(), format!("at `{path}`: {cause}")),
            }
        })
    }

    /// An error that gives the file's name, and the line on which `span` starts.
    pub fn error(&self, span: Range<usize>, cause: impl Display) -> anyhow::Error {
        let bytes_before = self.text.bytes().take(span.start);
        let line = 1 + bytes_before.filter(|&byte| byte == b'\n').count();
        self.error_on_line(line as u64, cause)
    }

    pub fn error_on_line(&self, line: u64, cause: impl Display) -> anyhow::Error {
        anyhow!("{}:{line}: {cause}", self.name)
    }

    /// The parser's own rendering is not used, because it quotes the line, where a secret may have
    /// been pasted.
    fn toml_error(&self, error: &toml::de::Error, cause: impl Display) -> anyhow::Error {
        self.error(error.span().unwrap_or_default(), cause)
    }
}

/// Spans reach serde as members whose names start with `$`. They are not in the file, so they are
/// left out of the path.
fn key_path(path: &serde_path_to_error::Path) -> String {
    let path = path.to_string();
    let keys: Vec<_> =
        path.split('.').filter(|key| !key.is_empty() && !key.starts_with('$')).collect();
    keys.join(".")
}

/// What is wrong with a value in a file, and where that value is.
pub struct InvalidSetting {
    pub span: Range<usize>,
    pub cause: String,
}

impl InvalidSetting {
    pub fn at<T>(value: &Spanned<T>, cause: impl Into<String>) -> Self {
        Self { span: value.span(), cause: cause.into() }
    }
}
