//! The ids that a policy never limits.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::address::address_of;
use crate::domain::id::Id;

/// The bits of an IPv6 address that come before a mapped IPv4 one.
const MAPPED_PREFIX_BITS: u8 = 96;

#[derive(Debug, Default, PartialEq)]
pub struct Exemptions {
    pub ranges: Vec<IpNet>,
    pub ids: BTreeSet<Id>,
}

impl Exemptions {
    /// Adds a range such as `10.0.0.0/8`, one address, or any other id. An error quotes nothing that
    /// could be a secret.
    pub fn add(&mut self, entry: Id) -> Result<(), String> {
        if let Some(address) = address_of(&entry) {
            self.ranges.push(address.into());
        } else if looks_like_a_range(entry.as_str()) {
            self.ranges.push(parse_range(entry.as_str())?);
        } else {
            self.ids.insert(entry);
        }
        Ok(())
    }

    pub fn cover(&self, id: &Id) -> bool {
        if self.ids.contains(id) {
            return true;
        }
        // Most policies have no range, and so spare their hits the parsing.
        let address = if self.ranges.is_empty() { None } else { address_of(id) };
        address.is_some_and(|address| self.ranges.iter().any(|range| range.contains(&address)))
    }
}

/// It may be a malformed one.
pub fn looks_like_a_range(text: &str) -> bool {
    let Some((host, _)) = text.split_once('/') else { return false };
    let host = host.trim().trim_matches(['[', ']']);
    let is_dotted = host.contains('.') && host.chars().all(|c| c.is_ascii_digit() || c == '.');
    let has_colons =
        host.contains(':') && host.chars().all(|c| c.is_ascii_hexdigit() || ":.".contains(c));
    is_dotted || has_colons
}

fn parse_range(text: &str) -> Result<IpNet, String> {
    let Ok(range) = text.parse::<IpNet>() else {
        return Err(format!(
            "{text:?} is not a range, such as \"10.0.0.0/8\" or \"2001:db8::/48\""
        ));
    };
    if range != range.trunc() {
        return Err(format!(
            "{text:?} has bits set beyond its prefix: write \"{}\"",
            range.trunc()
        ));
    }
    match range.addr().to_canonical() {
        mapped @ IpAddr::V4(_) if range.addr().is_ipv6() => {
            Ok(IpNet::new_assert(mapped, range.prefix_len() - MAPPED_PREFIX_BITS))
        }
        _ => Ok(range),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(text: &str) -> Id {
        Id::new(text).unwrap()
    }

    #[test]
    fn a_range_covers_its_addresses_in_any_spelling_and_an_id_only_itself() {
        let mut exemptions = Exemptions::default();
        for entry in ["10.0.0.0/8", "::ffff:192.0.2.0/120", "2001:DB8::1", "team/probe"] {
            exemptions.add(id(entry)).unwrap();
        }
        for covered in
            ["10.1.2.3:80", "::ffff:10.0.0.1", "192.0.2.9", "[2001:db8::1]", "team/probe"]
        {
            assert!(exemptions.cover(&id(covered)), "{covered}");
        }
        for other in ["11.0.0.0", "10.0.0.0/8", "192.0.3.0", "2001:db8::2", "Team/probe"] {
            assert!(!exemptions.cover(&id(other)), "{other}");
        }
    }

    #[test]
    fn a_malformed_range_is_not_taken_for_an_id() {
        for entry in
            ["10.0.0.0/33", "10.0.0/8", "10.0.0.1/8", "10.0.0.0 /8", "2001:db8::/", "[::1]/128"]
        {
            assert!(Exemptions::default().add(id(entry)).is_err(), "{entry}");
        }
    }
}
