//! Turns one file's descriptors into rules. A null is the same as a key that is left out.

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::yaml::line_of;
use crate::envoy::request::{Limit, Metadata, Unit};
use crate::envoy::rules::{Domain, Level, Node, Rule};
use crate::source::Source;

#[derive(Default, Deserialize)]
pub struct RuleFile {
    pub domain: Option<Spanned<String>>,
    descriptors: Option<Vec<Spanned<DescriptorEntry>>>,
}

#[derive(Deserialize)]
struct DescriptorEntry {
    key: Option<String>,
    value: Option<String>,
    rate_limit: Option<Spanned<RateLimitEntry>>,
    descriptors: Option<Vec<Spanned<DescriptorEntry>>>,
    shadow_mode: Option<bool>,
    quota_mode: Option<bool>,
    share_threshold: Option<bool>,
    metadata: Option<Metadata>,
    /// Whether `value` may show in a label. Without it, that is taken for a secret.
    value_to_metric: Option<bool>,
    /// It would put a request's values into labels, so only its type is checked.
    #[serde(rename = "detailed_metric")]
    _detailed_metric: Option<bool>,
}

#[derive(Deserialize)]
struct RateLimitEntry {
    unit: Option<Spanned<String>>,
    unit_multiplier: Option<u32>,
    requests_per_unit: Option<u32>,
    unlimited: Option<bool>,
    name: Option<String>,
    replaces: Option<Vec<Spanned<ReplacedEntry>>>,
}

#[derive(Deserialize)]
struct ReplacedEntry {
    name: Option<String>,
}

impl RuleFile {
    pub fn add_to(&self, domain: &mut Domain, source: &Source) -> anyhow::Result<()> {
        let mut reader = Reader { source, rules: &mut domain.rules };
        reader.add_all(&mut domain.top, &RulePath::default(), self.descriptors.as_deref())
    }
}

/// The nodes on the way to a rule, without the values that may be secrets.
#[derive(Default)]
struct RulePath {
    nodes: Vec<String>,
    hides_a_value: bool,
}

impl RulePath {
    fn join(&self, node: &str, hides_its_value: bool) -> Self {
        let mut nodes = self.nodes.clone();
        nodes.push(node.to_owned());
        Self { nodes, hides_a_value: self.hides_a_value || hides_its_value }
    }

    /// Rules that differ only in hidden values are told apart by their position in the domain.
    fn label(&self, position: usize) -> String {
        let path = self.nodes.join(".");
        if self.hides_a_value { format!("{path}#{position}") } else { path }
    }
}

struct Reader<'a> {
    source: &'a Source,
    rules: &'a mut Vec<Rule>,
}

impl Reader<'_> {
    fn add_all(
        &mut self,
        level: &mut Level,
        above: &RulePath,
        entries: Option<&[Spanned<DescriptorEntry>]>,
    ) -> anyhow::Result<()> {
        entries.unwrap_or_default().iter().try_for_each(|entry| self.add(level, above, entry))
    }

    fn add(
        &mut self,
        level: &mut Level,
        above: &RulePath,
        spanned: &Spanned<DescriptorEntry>,
    ) -> anyhow::Result<()> {
        let entry = &spanned.value;
        let key = entry.key.as_deref().unwrap_or_default();
        let value = entry.value.as_deref().unwrap_or_default();
        if key.is_empty() {
            return Err(self.error(spanned, "a descriptor needs a `key`".into()));
        }
        let name = if value.is_empty() { key.to_owned() } else { format!("{key}_{value}") };
        if level.has(&name) {
            return Err(self.error(
                spanned,
                format!("a duplicate descriptor: `{key}` and its value, joined by `_`, repeat an earlier one"),
            ));
        }
        let is_shared = entry.share_threshold == Some(true);
        if is_shared && !name.contains('*') {
            return Err(self.error(
                spanned,
                "`share_threshold` needs a wildcard: a `value` with a `*`".into(),
            ));
        }

        let shows_value = value.is_empty() || entry.value_to_metric == Some(true);
        let path = above.join(if shows_value { &name } else { key }, !shows_value);
        let mut node = Node {
            key: key.to_owned(),
            rule: None,
            shared_as: is_shared.then(|| value.to_owned()),
            below: Level::default(),
        };
        if let Some(rate_limit) = &entry.rate_limit {
            node.rule = Some(self.rules.len());
            let rule = self.rule(&path, entry, rate_limit)?;
            self.rules.push(rule);
        }
        self.add_all(&mut node.below, &path, entry.descriptors.as_deref())?;
        level.add(name, node);
        Ok(())
    }

    fn rule(
        &self,
        path: &RulePath,
        entry: &DescriptorEntry,
        rate_limit: &Spanned<RateLimitEntry>,
    ) -> anyhow::Result<Rule> {
        let name = rate_limit.value.name.clone().unwrap_or_default();
        let mut replaces = Vec::new();
        for replaced in rate_limit.value.replaces.iter().flatten() {
            match replaced.value.name.as_deref().unwrap_or_default() {
                "" => {
                    return Err(
                        self.error(replaced, "each item of `replaces` needs a `name`".into())
                    );
                }
                other if other == name => {
                    return Err(self.error(replaced, format!("{name:?} `replaces` itself")));
                }
                other => replaces.push(other.to_owned()),
            }
        }
        Ok(Rule {
            label: if name.is_empty() { path.label(self.rules.len() + 1) } else { name.clone() },
            limit: self.limit(rate_limit)?,
            name,
            replaces,
            shadow_mode: entry.shadow_mode == Some(true),
            quota_mode: entry.quota_mode == Some(true),
            metadata: entry.metadata.clone().unwrap_or_default(),
        })
    }

    fn limit(&self, rate_limit: &Spanned<RateLimitEntry>) -> anyhow::Result<Option<Limit>> {
        let RateLimitEntry { unit: written, unit_multiplier, requests_per_unit, unlimited, .. } =
            &rate_limit.value;
        let unit = written.as_ref().and_then(|written| Unit::named(&written.value));
        match (*unlimited == Some(true), written, unit) {
            (true, Some(written), Some(_)) => {
                Err(self.error(written, "an `unlimited` rule has no `unit`".into()))
            }
            (true, ..) => Ok(None),
            (false, _, Some(unit)) => {
                let limit = Limit::new(requests_per_unit.unwrap_or(0), unit, *unit_multiplier);
                limit.map(Some).map_err(|cause| self.error(rate_limit, cause))
            }
            (false, Some(written), None) => {
                Err(self
                    .error(written, format!("`unit` is {}, not {:?}", Unit::NAMES, written.value)))
            }
            (false, None, None) => {
                Err(self
                    .error(rate_limit, "`rate_limit` needs a `unit`, or `unlimited: true`".into()))
            }
        }
    }

    fn error<T>(&self, place: &Spanned<T>, cause: String) -> anyhow::Error {
        self.source.error_on_line(line_of(place), cause)
    }
}
