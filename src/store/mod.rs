//! The only code that speaks to Redis.

pub mod audiences;
pub mod capped;
pub mod error;
pub mod health;
pub mod keys;
pub mod link;
pub mod records;
pub mod registry;
mod scripts;
pub mod windows;

use std::sync::Arc;

use self::audiences::Audiences;
use self::capped::Capped;
use self::keys::Keys;
use self::link::Link;
use self::records::Records;
use self::registry::Registry;
use self::windows::Windows;

pub struct Store {
    pub link: Arc<Link>,
    pub registry: Arc<Registry>,
    pub records: Records,
    pub windows: Windows,
    pub audiences: Audiences,
    pub capped: Arc<Capped>,
}

impl Store {
    /// Connects lazily, so it succeeds while Redis is down.
    pub fn new(link: Arc<Link>, keys: Keys) -> Self {
        let registry = Arc::new(Registry::new(Arc::clone(&link), &keys));
        let capped = Arc::new(Capped::new(Arc::clone(&link), keys.clone()));
        Self {
            records: Records::new(&link, keys.clone(), Arc::clone(&registry), Arc::clone(&capped)),
            audiences: Audiences::new(&link, keys.clone()),
            windows: Windows::new(&link, keys),
            link,
            registry,
            capped,
        }
    }
}
