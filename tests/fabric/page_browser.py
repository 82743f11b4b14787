"""Headless Chromium, driven through ChromeDriver's WebDriver protocol."""

import base64
import json
import os
import shutil
import urllib.request
from pathlib import Path
from typing import Any, Optional

from rig import Scratch, free_port, wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
          "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
          "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-dev-shm-usage"]


class Browser:
    """Ends with `scratch`. Set SMWARDEN_SCREENSHOTS to a directory to keep the screenshots."""

    def __init__(self, scratch: Scratch) -> None:
        port = free_port()
        self._url = f"http://127.0.0.1:{port}"
        self._pictures = Path(os.environ.get("SMWARDEN_SCREENSHOTS", scratch.path))
        scratch.spawn(["chromedriver", f"--port={port}"], scratch.path / "chromedriver.log",
                      {"HOME": str(scratch.path), "TMPDIR": str(scratch.path)})
        wait_until(self._is_ready, "ChromeDriver answers")
        flags = _FLAGS + ["--no-sandbox"] * (os.geteuid() == 0)
        session = self._call("/session", {"capabilities": {"alwaysMatch": {
            "goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags},
            "acceptInsecureCerts": True,  # as a user does who has compared the fingerprint
            "goog:loggingPrefs": {"browser": "ALL"}}}})
        self._url += f"/session/{session['sessionId']}"

    def _call(self, path: str, body: Optional[dict[str, Any]] = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        with _DIRECT.open(self._url + path, data, timeout=120) as response:
            return json.load(response)["value"]

    def _is_ready(self) -> bool:
        try:
            return bool(self._call("/status")["ready"])
        except OSError:
            return False

    def resize(self, width: int, height: int) -> None:
        self._call("/goog/cdp/execute", {"cmd": "Emulation.setDeviceMetricsOverride", "params": {
            "width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}})

    def open(self, url: str) -> None:
        self.resize(1280, 900)
        self._call("/url", {"url": url})

    def sign_in(self, url: str, token: str) -> None:
        self.open(url.replace("http://", "https://"))
        wait_until(lambda: self.each("#sign-in", "e.hidden") == [False], "the page asks")
        self.type("#token", token)
        self.click("#sign-in button")

    def value(self, expression: str) -> Any:
        return self._call("/execute/sync", {"script": f"return {expression}", "args": []})

    def each(self, selector: str, expression: str = "e.innerText") -> list[Any]:
        """The expression's value for each element `e` that the selector matches."""
        return list(self.value(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})"))

    def text(self, selector: str) -> str:
        return "\n".join(self.each(selector))

    def _element(self, selector: str) -> str:
        found = self._call("/element", {"using": "css selector", "value": selector})
        return f"/element/{next(iter(found.values()))}"

    def click(self, selector: str) -> None:
        self._call(f"{self._element(selector)}/click", {})

    def type(self, selector: str, text: str) -> None:
        self._call(f"{self._element(selector)}/clear", {})
        self._call(f"{self._element(selector)}/value", {"text": text})

    def complaints(self) -> list[str]:
        """Script errors and policy violations since the last call."""
        return [entry["message"] for entry in self._call("/se/log", {"type": "browser"})
                if entry["source"] != "network"]

    def screenshot(self, name: str) -> None:
        self.resize(self.value("innerWidth"), self.value("document.body.scrollHeight"))
        (self._pictures / f"{name}.png").write_bytes(base64.b64decode(self._call("/screenshot")))
