//! The console, and pages of other sites, in a real Chromium.

mod browser;
mod changes;
mod devices;
mod failures;
mod limits;
mod lists;
mod manual;
mod other_sites;
mod place;
mod tokens;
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
        day(0);
        Self::on(Redis::start(), set_up)
    }

    /// Redis and the service go by `clock`, and the browser does not.
    #[cfg(target_os = "linux")]
    fn on_clock(clock: &crate::support::WallClock, config: &str) -> Self {
        Self::on(Redis::on_clock(clock), |project| project.config(config).on_clock(clock))
    }

    fn on(redis: Redis, set_up: impl FnOnce(Project) -> Project) -> Self {
        let browser = Browser::start();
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

/// For `intercept_write`: the service makes the change, and the page hears nothing of it.
const LOSE_REPLY: &str = "await send(); throw new TypeError('the connection dropped')";

/// Has `script` stand in for the page's next write. It gets `send`, which sends that for real.
fn intercept_write(browser: &Browser, script: &str) {
    browser.value(&format!(
        "(real => {{ window.fetch = async (url, options) => {{
             if (options.method === 'GET' || url.includes(':batchHistory')) return real(url, options);
             window.fetch = real;
             const send = () => real(url, options);
             {script}
         }} }})(window.fetch)"
    ));
}
