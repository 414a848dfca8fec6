//! Ids that are IP addresses, and the networks that they count as.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use crate::domain::id::Id;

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
}
