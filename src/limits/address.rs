//! Ids that are IP addresses, the networks that they count as, and the ids that are exempt.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::id::Id;

/// The bits of an IPv6 address that come before a mapped IPv4 one.
const MAPPED_PREFIX_BITS: u8 = 96;

/// How many leading bits the addresses of one network share. Each is at least 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AddressPrefixes {
    pub ipv4: u32,
    pub ipv6: u32,
}

impl AddressPrefixes {
    /// An IPv6 subscriber has at least a /64, and can use a new address in it for every request.
    pub const DEFAULT: Self = Self { ipv4: Ipv4Addr::BITS, ipv6: 64 };

    /// The id of the network that `id` is in, or `None` if `id` is not an address.
    ///
    /// A network of one address has no `/prefix`, so it has the keys of that address as plain text.
    pub fn network_of(self, id: &Id) -> Option<Id> {
        Some(self.network_id(address_of(id)?))
    }

    /// Whether `id` is one of these networks, as they are spelled.
    pub fn is_network(self, id: &Id) -> bool {
        let range = id.as_str().parse::<IpNet>();
        range.is_ok_and(|range| self.network_id(range.addr().to_canonical()) == *id)
    }

    fn network_id(self, address: IpAddr) -> Id {
        let text = match address {
            IpAddr::V4(address) if self.ipv4 == Ipv4Addr::BITS => address.to_string(),
            IpAddr::V6(address) if self.ipv6 == Ipv6Addr::BITS => address.to_string(),
            IpAddr::V4(address) => {
                let mask = Ipv4Addr::from_bits(u32::MAX << (Ipv4Addr::BITS - self.ipv4));
                format!("{}/{}", address & mask, self.ipv4)
            }
            IpAddr::V6(address) => {
                let mask = Ipv6Addr::from_bits(u128::MAX << (Ipv6Addr::BITS - self.ipv6));
                format!("{}/{}", address & mask, self.ipv6)
            }
        };
        Id::new(text).expect("a network is a valid id")
    }
}

/// The address that `id` spells, if any. Mapped IPv4 is IPv4.
pub(super) fn address_of(id: &Id) -> Option<IpAddr> {
    let text = id.as_str();
    // The whole text comes first, because the last group of an IPv6 address can look like a port.
    let address = parse_host(text).or_else(|| parse_host(without_port(text)?))?;
    Some(address.to_canonical())
}

fn without_port(text: &str) -> Option<&str> {
    let (host, port) = text.rsplit_once(':')?;
    let is_port = !port.starts_with('+') && port.parse::<u16>().is_ok();
    is_port.then_some(host)
}

/// Reads an address that may have brackets around it, and a zone such as `%eth0`.
fn parse_host(host: &str) -> Option<IpAddr> {
    let bare = match host.strip_prefix('[') {
        Some(rest) => rest.strip_suffix(']')?,
        None => host,
    };
    match bare.split_once('%') {
        None => bare.parse().ok(),
        Some((address, zone)) if is_zone(zone) => address.parse().ok().map(IpAddr::V6),
        Some(_) => None,
    }
}

fn is_zone(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._~".contains(c))
}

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

    fn network(prefixes: AddressPrefixes, text: &str) -> Option<String> {
        prefixes.network_of(&Id::new(text).unwrap()).map(|id| id.to_string())
    }

    #[test]
    fn every_spelling_has_one_network() {
        let ipv4 = [
            "192.0.2.1",
            "192.0.2.1:80",
            "[192.0.2.1]:80",
            "::ffff:192.0.2.1",
            "::FFFF:c000:201",
            "::ffff:192.0.2.1:80",
            "[0:0:0:0:0:ffff:192.0.2.1]:80",
        ];
        for text in ipv4 {
            assert_eq!(network(AddressPrefixes::DEFAULT, text).unwrap(), "192.0.2.1", "{text}");
        }
        let ipv6 = [
            "2001:db8:1:2::",
            "2001:0DB8:0001:0002:ffff:ffff:ffff:ffff",
            "2001:db8:1:2::192.0.2.1",
            "[2001:db8:1:2::1]",
            "[2001:db8:1:2::1]:443",
            "2001:db8:1:2::1:54321",
            "2001:db8:1:2:3:4:5:6:443",
            "2001:db8:1:2::1%eth0",
            "2001:db8:1:2::1%3:443",
            "[2001:db8:1:2::1%25eth0.7]:443",
        ];
        for text in ipv6 {
            let network = network(AddressPrefixes::DEFAULT, text);
            assert_eq!(network.unwrap(), "2001:db8:1:2::/64", "{text}");
        }
    }

    #[test]
    fn a_prefix_may_end_at_any_bit() {
        let cases = [
            (AddressPrefixes { ipv4: 1, ipv6: 1 }, "128.0.0.0/1", "8000::/1"),
            (AddressPrefixes { ipv4: 23, ipv6: 57 }, "192.0.2.0/23", "fd00:0:0:ff80::/57"),
            (AddressPrefixes { ipv4: 32, ipv6: 128 }, "192.0.3.255", "fd00::ffff:0:0:1:80"),
        ];
        for (prefixes, ipv4, ipv6) in cases {
            assert_eq!(network(prefixes, "192.0.3.255").unwrap(), ipv4);
            assert_eq!(network(prefixes, "FD00:0:0:FFFF::1:80").unwrap(), ipv6);
        }
    }

    #[test]
    fn other_ids_are_not_addresses() {
        let ids = [
            "alice:80",
            "3221225985",
            "192.0.2",
            "192.0.2.010",
            "192.0.2.1:alice",
            "192.0.2.1:65536",
            "192.0.2.1:+80",
            "192.0.2.1%eth0",
            "[::1",
            "::1%",
            "::1%eth0|alice",
            "2001:db8::/64",
            "aa:bb:cc:dd:ee:ff",
        ];
        for text in ids {
            assert_eq!(network(AddressPrefixes::DEFAULT, text), None, "{text}");
        }
    }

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
