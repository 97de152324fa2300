//! Headless Chromium, driven through chromedriver.

use std::fs::File;
use std::process::Child;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;

use super::super::all;
use crate::support::daemon::{Answer, HTTP};
use crate::support::{Site, Value, chromium, items, json, text, wait_for};

/// What WebDriver calls the id of an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub type Point = (i32, i32);

pub struct Browser {
    driver: Child,
    session: String,
}

impl Browser {
    pub fn start(site: &Site) -> Self {
        let spawn = || {
            let log = File::create(site.path(".chromedriver")).unwrap();
            site.program("chromedriver", &["--port=0"]).stdout(log).spawn().expect("chromedriver must be on PATH")
        };
        let mut browser = Self { driver: spawn(), session: String::new() };
        let port = wait_for("chromedriver", || {
            // It picks a port that is free for IPv6, and exits if that is taken for IPv4.
            if browser.driver.try_wait().unwrap().is_some() {
                browser.driver = spawn();
            }
            all(r"successfully on port (\d+)\.", &site.read(".chromedriver")).pop()
        });
        browser.session = format!("http://127.0.0.1:{port}/session");
        let wanted = json!({"goog:chromeOptions": {"args": chromium::flags()}, "goog:loggingPrefs": {"browser": "ALL"}, "acceptInsecureCerts": true});
        let made = browser.command("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", text(&made["sessionId"]));
        browser
    }

    fn attempt(&self, path: &str, body: Value) -> Answer {
        Answer::to(HTTP.post(format!("{}{path}", self.session)).json(&body))
    }

    #[track_caller]
    fn command(&self, path: &str, body: Value) -> Value {
        self.attempt(path, body).expect(200)["value"].take()
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.command("/url", json!({"url": url}));
    }

    #[track_caller]
    pub fn resize(&self, width: u32) {
        let params = json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", params);
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.command("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// Waits until there is such an element, and it is ready for a click.
    #[track_caller]
    fn find(&self, xpath: &str) -> Value {
        wait_for(xpath, || {
            let found = self.attempt("/element", json!({"using": "xpath", "value": xpath}));
            let element = (found.status == 200).then(|| found.expect(200)["value"].take())?;
            let script = "return arguments[0].getAnimations().every(it => it.playState != 'running')";
            let is_ready = self.attempt("/execute/sync", json!({"script": script, "args": [element]}));
            (is_ready.status == 200 && is_ready.expect(200)["value"] == true).then_some(element)
        })
    }

    #[track_caller]
    fn act(&self, xpath: &str, action: &str, body: Value) {
        self.command(&format!("/element/{}/{action}", text(&self.find(xpath)[ELEMENT])), body);
    }

    /// Moves the mouse to the middle of an element, and says where that is.
    #[track_caller]
    pub fn point_at(&self, xpath: &str) -> Point {
        let script = "const box = arguments[0].getBoundingClientRect(); \
            return [box.x + box.width / 2, box.y + box.height / 2].map(Math.round)";
        let middle = self.command("/execute/sync", json!({"script": script, "args": [self.find(xpath)]}));
        let point = serde_json::from_value(middle).unwrap();
        self.move_to(point);
        point
    }

    #[track_caller]
    pub fn move_to(&self, (x, y): Point) {
        self.devtools("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y}));
    }

    /// Clicks as a mouse does, on whatever is there.
    #[track_caller]
    pub fn click_at(&self, (x, y): Point) {
        for r#type in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": r#type, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.devtools("Input.dispatchMouseEvent", event);
        }
    }

    /// In one command, since the driver would wait between two for the page that the first click leads to.
    #[track_caller]
    pub fn double_click(&self, xpath: &str) {
        let (x, y) = self.point_at(xpath);
        let [down, up] = ["pointerDown", "pointerUp"].map(|it| json!({"type": it, "button": 0}));
        let steps = json!([{"type": "pointerMove", "x": x, "y": y, "duration": 0}, down, up, {"type": "pause", "duration": 60}, down, up]);
        self.command("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": steps}]}));
    }

    #[track_caller]
    pub fn prefer(&self, colours: &str) {
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": colours}]}),
        );
    }

    /// Of the whole page, as PNG.
    pub fn picture(&self) -> Vec<u8> {
        let size = self.evaluate("({x: 0, y: 0, scale: 1, width: innerWidth, height: document.body.offsetHeight})");
        let taken = self.devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true, "clip": size}));
        BASE64_STANDARD.decode(text(&taken["data"])).unwrap()
    }

    /// The text of what has the focus.
    pub fn focused(&self) -> String {
        text(&self.evaluate("document.activeElement.innerText")).into()
    }

    /// Presses keys wherever the focus is.
    #[track_caller]
    pub fn type_keys(&self, keys: &[char]) {
        let strokes = keys.iter().flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()});
        self.command("/actions", json!({"actions": [keyboard]}));
    }

    /// Makes animations stand still, so that a test is in time however slow the machine is.
    #[track_caller]
    pub fn freeze(&self, is_frozen: bool) {
        self.devtools("Animation.enable", json!({}));
        self.devtools("Animation.setPlaybackRate", json!({"playbackRate": u8::from(!is_frozen)}));
    }

    /// The console's script does not load from now on.
    #[track_caller]
    pub fn block_script(&self) {
        self.devtools("Network.enable", json!({}));
        self.devtools("Network.setBlockedURLs", json!({"urls": ["*console.js*"]}));
    }

    #[track_caller]
    fn devtools(&self, command: &str, params: Value) -> Value {
        self.command("/goog/cdp/execute", json!({"cmd": command, "params": params}))
    }

    #[track_caller]
    pub fn click(&self, xpath: &str) {
        self.act(xpath, "click", json!({}));
    }

    #[track_caller]
    pub fn press(&self, label: &str) {
        self.click(&format!("(//a | //button | //summary | //summary/span | //label)[normalize-space() = '{label}']"));
    }

    #[track_caller]
    pub fn fill(&self, field: &str, keys: &str) {
        let xpath = format!("(//input | //textarea)[@name = '{field}'][not(@type = 'hidden')]");
        self.act(&xpath, "clear", json!({}));
        self.act(&xpath, "value", json!({"text": keys}));
    }

    #[track_caller]
    pub fn choose(&self, field: &str, option: &str) {
        self.click(&format!("//select[@name = '{field}']/option[. = '{option}']"));
    }

    /// Presses a button that asks first, and says yes.
    #[track_caller]
    pub fn confirm(&self, label: &str) {
        self.press(label);
        self.click(&format!("//*[@popover]//button[. = '{label}']"));
    }

    /// All the text that can be seen, once it has this part.
    #[track_caller]
    pub fn wait_to_see(&self, part: &str) -> String {
        wait_for(&format!("the page to show {part:?}"), || {
            // It fails while one page gives way to the next.
            let seen = self.attempt("/execute/sync", json!({"script": "return document.body.innerText", "args": []}));
            let seen = (seen.status == 200).then(|| seen.expect(200))?;
            seen["value"].as_str().filter(|seen| seen.contains(part)).map(String::from)
        })
    }

    /// Errors of scripts, files that did not load, and breaches of the policy, since it was last asked.
    pub fn complaints(&self) -> Vec<Value> {
        let log = self.command("/se/log", json!({"type": "browser"}));
        items(&log).iter().filter(|entry| entry["level"] == "SEVERE").cloned().collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // This ends Chromium, which would outlive its driver.
        let _ = HTTP.request(Method::DELETE, &self.session).send();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
