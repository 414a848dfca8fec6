//! Tells from a key's name what it belongs to.

/// What a key of a namespace belongs to.
pub enum Owner<'a> {
    Layout(&'a str),
    Policy {
        name: &'a str,
        kind: &'static str,
    },
    Audiences {
        kind: &'static str,
    },
    /// The records of reservations, which policies share.
    Reservations,
    Registry,
    /// Such as a key of another namespace whose name starts like this one's.
    Unknown,
}

impl<'a> Owner<'a> {
    /// `name` is what follows the namespace and its colon.
    pub(super) fn of(name: &'a str) -> Self {
        let segments: Vec<_> = name.split(':').collect();
        match segments[..] {
            ["layouts"] => Self::Registry,
            ["rl", name, _, "o"] => Self::Policy { name, kind: "overrides" },
            ["rl", name, _, "b"] => Self::Policy { name, kind: "blocks" },
            ["rl", name, _, "r" | "c"] => Self::Policy { name, kind: "reservations" },
            ["throttled", name, _] | ["reserved", name] => {
                Self::Policy { name, kind: "bookkeeping" }
            }
            ["res", _, _] => Self::Reservations,
            ["rl", name, _, _] => Self::Policy { name, kind: "windows" },
            ["aud", _, "offsets" | "actors" | "all", ..] => Self::Audiences { kind: "actors" },
            ["aud", _, "e", ..] => Self::Audiences { kind: "marks" },
            ["aud", _, "events" | "days"] => Self::Audiences { kind: "indexes" },
            [layout, _, ..] if layout.contains('/') => Self::Layout(layout),
            _ => Self::Unknown,
        }
    }
}
