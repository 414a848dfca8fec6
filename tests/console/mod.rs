//! The console, and pages of other sites, in a real Chromium.

mod browser;
mod changes;
mod devices;
mod failures;
mod other_sites;
mod views;

use self::browser::Browser;
use crate::support::{Project, Redis, Service, day};

/// Its parts end in this order.
struct Site {
    browser: Browser,
    app: Service,
    redis: Redis,
    project: Project,
}

impl Site {
    /// With the built-in layouts and config.
    fn start() -> Self {
        Self::with(|project| project)
    }

    fn with(set_up: impl FnOnce(Project) -> Project) -> Self {
        let (browser, redis) = (Browser::start(), Redis::start());
        day(0);
        let project = set_up(Project::new(&redis.url()));
        Self { browser, app: project.serve(), redis, project }
    }

    fn open(&self, view: &str) -> &Browser {
        self.browser.open(&self.app, view);
        &self.browser
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let errors = self.browser.errors();
            assert!(errors.is_empty(), "{errors:?}");
        }
    }
}

/// Selects the card with this title.
fn card(title: &str) -> String {
    format!("section[aria-label='{title}']")
}
