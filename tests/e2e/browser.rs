//! Debian's Chromium, driven through ChromeDriver.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::service::{http, until};

const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const ENTER: &str = "\u{e007}";
pub const END: &str = "\u{e010}";

pub struct Browser {
    driver: Child,
    session: String,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let mut driver = Command::new("chromedriver");
        let mut driver =
            driver.arg("--port=0").stdout(Stdio::piped()).spawn().expect("./test installs it");
        let mut said =
            BufReader::new(driver.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
        let port = said
            .find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', "")));
        let (url, profile) =
            (format!("http://127.0.0.1:{}/session", port.unwrap()), tempfile::tempdir().unwrap());
        let flags = "headless disable-gpu disable-quic no-first-run no-proxy-server disable-background-networking \
                     disable-component-update disable-sync window-size=1200,900";
        let mut args: Vec<_> = flags.split_whitespace().map(|flag| format!("--{flag}")).collect();
        args.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium's own sandbox refuses root.
        args.extend((profile.path().metadata().unwrap().uid() == 0).then(|| "--no-sandbox".into()));
        let wanted = json!({ "goog:chromeOptions": { "args": args }, "goog:loggingPrefs": { "browser": "WARNING" } });
        let mut browser = Self { driver, session: url, _profile: profile };
        let made = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        browser.session += &format!("/{}", made["sessionId"].as_str().unwrap());
        browser
    }

    fn attempt(&self, path: &str, body: Value) -> Result<Value, Value> {
        let (status, mut answer) =
            http("POST", &format!("{}{path}", self.session), &["-d", &body.to_string()]);
        if status == 200 { Ok(answer["value"].take()) } else { Err(answer) }
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.attempt(path, body).unwrap()
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    pub fn script(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({ "script": script, "args": [] }))
    }

    /// Tries again while the element is missing, or is being replaced.
    #[track_caller]
    fn act(&self, selector: &str, action: &str, body: Value) {
        until(selector, || {
            let found = self
                .attempt("/element", json!({ "using": "css selector", "value": selector }))
                .ok()?;
            self.attempt(&format!("/element/{}/{action}", found[ELEMENT].as_str()?), body.clone())
                .ok()
        });
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act(selector, "click", json!({}));
    }

    /// This works only on what the keyboard can reach.
    #[track_caller]
    pub fn keys(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({ "text": text }));
    }

    #[track_caller]
    pub fn shows(&self, selector: &str, wanted: &str) {
        let script = format!("return document.querySelector({})?.innerText", json!(selector));
        until(&format!("{selector} shows {wanted:?}"), || {
            let text =
                self.attempt("/execute/sync", json!({ "script": script, "args": [] })).ok()?;
            text.as_str()?.contains(wanted).then_some(())
        });
    }

    /// The page has no error, no element that hostile text made, and fits a narrow window. With
    /// `FAULTGATE_SCREENSHOTS`, pictures of it go into that directory.
    #[track_caller]
    pub fn inspect(&self, name: &str) {
        assert_eq!(self.script("return document.querySelectorAll('marquee').length"), 0);
        for (scheme, width) in [("dark", 390), ("light", 1200)] {
            let cdp = |cmd, params| {
                self.post("/goog/cdp/execute", json!({ "cmd": cmd, "params": params }))
            };
            let feature = json!({ "name": "prefers-color-scheme", "value": scheme });
            cdp("Emulation.setEmulatedMedia", json!({ "features": [feature] }));
            let screen =
                json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
            cdp("Emulation.setDeviceMetricsOverride", screen);
            if let Some(dir) = std::env::var_os("FAULTGATE_SCREENSHOTS") {
                let mut picture =
                    cdp("Page.captureScreenshot", json!({ "captureBeyondViewport": true }));
                let bytes =
                    BASE64_STANDARD.decode(picture["data"].take().as_str().unwrap()).unwrap();
                std::fs::write(Path::new(&dir).join(format!("{name}-{scheme}.png")), bytes)
                    .unwrap();
            }
            assert!(
                self.script("return document.documentElement.scrollWidth").as_u64() <= Some(width),
                "{name}"
            );
        }
        assert_eq!(self.post("/se/log", json!({ "type": "browser" })), json!([]), "{name}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        http("DELETE", &self.session, &[]);
        self.driver.kill().and_then(|()| self.driver.wait()).unwrap();
    }
}
