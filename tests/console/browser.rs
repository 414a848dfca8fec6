//! A headless Chromium, driven through the WebDriver protocol.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Client, Process, eventually, free_port, until};

/// The member that holds an element's handle.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const TAB: char = '\u{e004}';
pub const ENTER: char = '\u{e007}';
pub const ESCAPE: char = '\u{e00c}';

pub struct Browser {
    driver: Client,
    session: String,
    _process: Process,
}

impl Browser {
    pub fn start() -> Self {
        let port = free_port();
        let mut command = Command::new("chromedriver");
        let process = Process::spawn(command.arg(format!("--port={port}")).stdout(Stdio::null()));
        let driver = Client::new(&format!("127.0.0.1:{port}"));
        until("chromedriver listens", || driver.try_send("GET", "/status", "").is_ok());

        let mut arguments = vec![
            "--headless",
            "--window-size=1200,900",
            // Containers have little shared memory.
            "--disable-dev-shm-usage",
            // So the browser is kept to the tests' own pages.
            "--no-proxy-server",
            "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
        ];
        // Chromium does not start its sandbox as root.
        if rustix::process::geteuid().is_root() {
            arguments.push("--no-sandbox");
        }
        let wanted = json!({
            "goog:chromeOptions": { "args": arguments },
            "goog:loggingPrefs": { "browser": "SEVERE" },
        });
        let request = json!({ "capabilities": { "alwaysMatch": wanted } });
        let reply = driver.send("POST", "/session", request).ok();
        let session = format!("/session/{}", reply["value"]["sessionId"].as_str().unwrap());
        Self { driver, session, _process: process }
    }

    #[track_caller]
    fn command(&self, path: &str, body: Value) -> Value {
        self.driver.send("POST", &format!("{}/{path}", self.session), body).ok()["value"].take()
    }

    pub fn visit(&self, url: &str) {
        self.command("url", json!({ "url": url }));
    }

    /// Opens a view of the console, such as `#/limits`.
    pub fn open(&self, app: &Client, view: &str) {
        self.visit(&format!("http://{}/_/console/{view}", app.address));
    }

    /// Takes `back` or `refresh`.
    pub fn navigate(&self, step: &str) {
        self.command(step, json!({}));
    }

    /// The value of a JavaScript expression.
    #[track_caller]
    pub fn value(&self, expression: &str) -> Value {
        self.evaluate(&format!("return {expression}"), json!([]))
    }

    /// Runs a function's body in the page, and waits for any promise that it returns.
    #[track_caller]
    pub fn evaluate(&self, script: &str, arguments: Value) -> Value {
        self.command("execute/sync", json!({ "script": script, "args": arguments }))
    }

    /// Waits until all has loaded and what `selector` finds shows `words`. Returns all of its text.
    #[track_caller]
    pub fn shows(&self, selector: &str, words: &str) -> String {
        let script = "if (document.querySelector('[aria-busy]')) return null;
                      return [...document.querySelectorAll(arguments[0])].map(e => e.innerText).join(' ')";
        eventually(&format!("{selector} shows {words:?}"), || {
            let text = self.evaluate(script, json!([selector]));
            let text = text.as_str()?.split_whitespace().collect::<Vec<_>>().join(" ");
            text.contains(words).then_some(text)
        })
    }

    /// Waits for the element, and tries again if the page was redrawn meanwhile.
    #[track_caller]
    pub fn act_on(&self, xpath: &str, action: &str, body: &Value) {
        let post = |path: &str, body: &Value| {
            self.driver.send("POST", &format!("{}/{path}", self.session), body)
        };
        eventually(&format!("{xpath} takes a {action}"), || {
            let found = post("element", &json!({ "using": "xpath", "value": xpath })).json;
            let handle = found["value"][ELEMENT].as_str()?;
            (post(&format!("element/{handle}/{action}"), body).status == 200).then_some(())
        });
    }

    /// Clicks the last link, button or option with this text, which is a dialog's if one is open.
    #[track_caller]
    pub fn click(&self, text: &str) {
        let xpath = format!("(//a | //button | //option)[normalize-space() = '{text}'][last()]");
        self.act_on(&xpath, "click", &json!({}));
    }

    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) {
        let xpath = format!("//input[@name = '{name}']");
        self.act_on(&xpath, "clear", &json!({}));
        self.act_on(&xpath, "value", &json!({ "text": text }));
    }

    /// A date is typed in the order of the browser's language, so this sets it instead.
    pub fn fill_date(&self, name: &str, day: &str) {
        let script = "const input = document.getElementById(arguments[0]);
                      input.value = arguments[1];
                      input.dispatchEvent(new Event('input', { bubbles: true }))";
        self.evaluate(script, json!([name, day]));
    }

    /// Sends the keys to whatever has the focus.
    pub fn press(&self, keys: &str) {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        let strokes: Vec<_> = keys.chars().flat_map(stroke).collect();
        let keyboard = json!({ "type": "key", "id": "keyboard", "actions": strokes });
        self.command("actions", json!({ "actions": [keyboard] }));
    }

    /// Sends a command of Chromium's own protocol.
    pub fn emulate(&self, command: &str, parameters: Value) {
        let body = json!({ "cmd": format!("Emulation.{command}"), "params": parameters });
        self.command("goog/cdp/execute", body);
    }

    /// Uncaught exceptions, and whatever the Content-Security-Policy has blocked.
    pub fn errors(&self) -> Vec<Value> {
        let entries = self.command("se/log", json!({ "type": "browser" }));
        let all = entries.as_array().unwrap().iter();
        all.filter(|entry| entry["source"] != "network").cloned().collect()
    }
}

/// Killing the driver alone would leave Chromium behind.
impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.driver.try_send("DELETE", &self.session, "");
    }
}
