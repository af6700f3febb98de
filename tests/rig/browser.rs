//! Headless Chromium, by WebDriver.

use std::{os::unix::fs::MetadataExt, path::Path, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sower::sandbox::{Process, free_port};

use super::eventually;

pub(crate) struct Browser {
    session: String,
    client: reqwest::Client,
    _driver: Process,
}

impl Browser {
    pub(crate) async fn start(folder: &Path) -> Self {
        let (port, mut command) = (free_port().unwrap(), Command::new("chromedriver"));
        command.arg(format!("--port={port}")).env("TMPDIR", folder).env("HOME", folder);
        let driver = Process::spawn(command, &folder.join("chromedriver.log")).unwrap();
        let (url, client) =
            (format!("http://127.0.0.1:{port}"), reqwest::Client::builder().no_proxy().build().unwrap());
        eventually(async || client.get(format!("{url}/status")).send().await).await;
        let mut flags = vec![
            "--headless",
            "--window-size=1360,860",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium does not start as root otherwise.
        flags.extend((folder.metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let wanted =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let browser = Self { session: format!("{url}/session"), client, _driver: driver };
        let started = browser.send("", json!({"capabilities": {"alwaysMatch": wanted}})).await;
        Self { session: format!("{}/{}", browser.session, started["sessionId"].as_str().unwrap()), ..browser }
    }

    async fn send(&self, route: &str, body: Value) -> Value {
        let response =
            self.client.post(format!("{}{route}", self.session)).body(body.to_string()).send().await.unwrap();
        let (status, mut answer): (_, Value) =
            (response.status(), response.text().await.unwrap().parse().unwrap());
        assert!(status.is_success(), "{answer}");
        answer["value"].take()
    }

    pub(crate) async fn open(&self, url: &str) {
        self.send("/url", json!({"url": url})).await;
    }

    pub(crate) async fn eval(&self, expression: &str) -> Value {
        self.send("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    /// Waits until `expression` is `value`.
    pub(crate) async fn finds(&self, expression: &str, value: impl Into<Value>) {
        let value = value.into();
        eventually(async || {
            Some(self.eval(expression).await)
                .filter(|found| *found != value)
                .map_or(Ok(()), |found| Err(format!("{expression} is {found}")))
        })
        .await;
    }

    /// Waits until the element `id` reads all of `parts`.
    pub(crate) async fn reads(&self, id: &str, parts: &[&str]) {
        eventually(async || {
            let text = self.eval(&format!("document.getElementById('{id}').innerText")).await;
            parts
                .iter()
                .find(|part| !text.as_str().unwrap().contains(*part))
                .map_or(Ok(()), |part| Err(format!("{part} is not in {text}")))
        })
        .await;
    }

    /// WebDriver has characters of its own for keys such as the arrows.
    pub(crate) async fn press(&self, keys: &str) {
        let actions: Value = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|type_| json!({"type": type_, "value": key})))
            .collect();
        self.send("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]})).await;
    }

    pub(crate) async fn click(&self, selector: &str) {
        let centre = format!(
            "(({{x, y, width, height}}) => [x + width / 2, y + height / 2].map(Math.round))(document.querySelector({}).getBoundingClientRect())",
            json!(selector)
        );
        let centre = self.eval(&centre).await;
        let actions = json!([{"type": "pointerMove", "x": centre[0], "y": centre[1]}, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]);
        self.send("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}))
            .await;
    }

    /// Makes the page this wide, as on a phone.
    pub(crate) async fn resize(&self, width: usize) {
        let params = json!({"width": width, "height": 640, "deviceScaleFactor": 1, "mobile": false});
        self.send(
            "/goog/cdp/execute",
            json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params}),
        )
        .await;
    }

    /// What the page has complained of, refused loads included.
    pub(crate) async fn complaints(&self) -> Value {
        self.send("/se/log", json!({"type": "browser"})).await
    }

    /// Saves `NAME.png` in the folder that `SOWER_TEST_SCREENSHOTS` names, if any.
    pub(crate) async fn screenshot(&self, name: &str) {
        let Some(folder) = std::env::var_os("SOWER_TEST_SCREENSHOTS") else { return };
        let taken =
            self.send("/goog/cdp/execute", json!({"cmd": "Page.captureScreenshot", "params": {}})).await;
        std::fs::write(
            Path::new(&folder).join(format!("{name}.png")),
            BASE64_STANDARD.decode(taken["data"].as_str().unwrap()).unwrap(),
        )
        .unwrap();
    }
}
