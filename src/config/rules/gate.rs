//! A policy's `gate`.

use http::HeaderName;
use serde::Deserialize;
use toml::Spanned;

use crate::config::source::InvalidSetting;
use crate::domain::limits::Gate;

const DEFAULT_DENY_STATUS: u16 = 429;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GateEntry {
    header: String,
    deny_status: Option<u16>,
    trusted_hops: Option<usize>,
    #[serde(default)]
    free_preflights: bool,
}

pub fn validate(table: &Spanned<GateEntry>) -> Result<Gate, InvalidSetting> {
    let entry = table.get_ref();
    let refuse = |cause: &str| Err(InvalidSetting::at(table, cause));
    let Ok(header) = HeaderName::try_from(&entry.header) else {
        return refuse("the gate's `header` is not a header name");
    };
    let deny_status = entry.deny_status.unwrap_or(DEFAULT_DENY_STATUS);
    if !(400..600).contains(&deny_status) {
        return refuse(
            "`deny_status` is 400 to 599: a proxy takes other statuses as leave to pass",
        );
    }
    if header == "x-tallybit-token" {
        return refuse("the gate's `header` cannot be the one that carries the proxy's own token");
    }
    if entry.trusted_hops.is_some() && header != "x-forwarded-for" {
        return refuse(r#"`trusted_hops` goes only with `header = "x-forwarded-for"`"#);
    }
    let trusted_hops = entry.trusted_hops.unwrap_or(0);
    let free_preflights = entry.free_preflights;
    Ok(Gate { header: header.to_string(), deny_status, trusted_hops, free_preflights })
}
