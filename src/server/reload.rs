//! Reads the config file and Envoy's rules again, on SIGHUP and when their text changes.
//!
//! Comparing the text notices every way of changing a file, a swapped symlink included.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{anyhow, ensure};
use metrics::gauge;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::app::App;
use super::config::Config;
use crate::envoy::files::{EnvoyFiles, EnvoyRules, Listing};
use crate::envoy::rulebook::Rulebook;
use crate::envoy::rules::policy_name;
use crate::source::Source;

const POLL: Duration = Duration::from_millis(400);

/// Files that are read again while serving. Both methods may block.
pub trait Reloadable: Send + Sync + 'static {
    type Text: Clone + PartialEq + Send;

    /// How the log begins a sentence about them.
    const SUBJECT: &str;

    fn read(&self) -> anyhow::Result<Self::Text>;

    /// Returns the names of the policies that are now in force.
    fn apply(&self, app: &App, text: &Self::Text) -> anyhow::Result<String>;
}

pub struct ConfigFile(pub PathBuf);

pub struct EnvoyDirectory {
    pub files: EnvoyFiles,
    pub hash_descriptors: bool,
}

/// `text` is what the files said when the rules in force were made.
pub fn start<R: Reloadable>(app: &Arc<App>, files: Option<(R, R::Text)>) -> std::io::Result<()> {
    note_validity(R::SUBJECT, true);
    // Listening even without a file keeps SIGHUP from ending the process.
    let hangups = signal(SignalKind::hangup())?;
    if let Some((files, text)) = files {
        tokio::spawn(watch(Arc::clone(app), Arc::new(files), text, hangups));
    }
    Ok(())
}

async fn watch<R: Reloadable>(app: Arc<App>, files: Arc<R>, text: R::Text, mut hangups: Signal) {
    let mut last_tried = Ok(text);
    let mut last_read = last_tried.clone();
    loop {
        let signalled = timeout(POLL, hangups.recv()).await.is_ok();
        let reader = Arc::clone(&files);
        let reading = spawn_blocking(move || reader.read().map_err(|error| format!("{error:#}")));
        // It fails only if the runtime is shutting down.
        let Ok(contents) = reading.await else { return };
        // A file that is still being written can look valid, so a change has to hold for two polls.
        let has_changed = contents != last_tried && contents == last_read;
        if signalled || has_changed {
            last_tried = contents.clone();
            let (app, files, contents) = (Arc::clone(&app), Arc::clone(&files), contents.clone());
            let _ = spawn_blocking(move || reload(&app, &*files, contents)).await;
        }
        last_read = contents;
    }
}

fn reload<R: Reloadable>(app: &App, files: &R, contents: Result<R::Text, String>) {
    let applied = contents.map_err(|cause| anyhow!(cause)).and_then(|text| files.apply(app, &text));
    note_validity(R::SUBJECT, applied.is_ok());
    match applied {
        Ok(policies) => tracing::info!(policies, "{} is reloaded", R::SUBJECT),
        Err(cause) => tracing::error!(%cause, "{} is refused, and the old one stays", R::SUBJECT),
    }
}

/// One gauge stands for all the files.
fn note_validity(subject: &'static str, is_valid: bool) {
    static REFUSED: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());

    let mut refused = REFUSED.lock().unwrap_or_else(PoisonError::into_inner);
    if is_valid {
        refused.remove(subject);
    } else {
        refused.insert(subject);
    }
    let valid = gauge!(
        description: "0 while the config file or Envoy's rules are refused, and older ones are in force",
        "tallybit_config_valid",
    );
    valid.set(u8::from(refused.is_empty()));
}

impl Reloadable for ConfigFile {
    type Text = Source;

    const SUBJECT: &str = "the config file";

    fn read(&self) -> anyhow::Result<Source> {
        Source::read(&self.0)
    }

    fn apply(&self, app: &App, source: &Source) -> anyhow::Result<String> {
        let config = Config::parse(source)?;
        ensure!(
            !config.tokens.is_empty() || !app.guard.has_tokens(),
            "{} removes the last token, which would open the service to all; that takes a restart",
            source.name
        );
        let names: Vec<_> = config.policies.iter().map(|policy| policy.name.clone()).collect();
        app.replace_config(config);
        Ok(names.join(", "))
    }
}

impl Reloadable for EnvoyDirectory {
    type Text = Listing;

    const SUBJECT: &str = "the directory of Envoy's rules";

    fn read(&self) -> anyhow::Result<Listing> {
        self.files.read()
    }

    fn apply(&self, app: &App, listing: &Listing) -> anyhow::Result<String> {
        let EnvoyRules { domains, warnings } = self.files.parse(listing)?;
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        let names: Vec<_> = domains.iter().map(|domain| policy_name(&domain.name)).collect();
        app.envoy.replace_rules(Rulebook::new(domains, self.hash_descriptors));
        Ok(names.join(", "))
    }
}
