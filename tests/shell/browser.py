"""Headless Chromium, driven through its debugging pipe with real keys and a real pointer."""

import base64
import fcntl
import json
import os
import subprocess
import tempfile
from pathlib import Path

import harness

KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "Backspace": 8, "End": 35, "Home": 36,
             "ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}
PROBES = Path(__file__).with_name("probes.js").read_text()


class Browser:
    def __init__(self, program):
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        (commands, self.commands), (answers, their_answers) = os.pipe(), os.pipe()
        theirs = [fcntl.fcntl(end, fcntl.F_DUPFD, 5) for end in (commands, their_answers)]
        # Chromium takes the pipe on descriptors 3 and 4.
        self.process = subprocess.Popen(
            ["bash", "-c", f'exec "$@" 3<&{theirs[0]} 4>&{theirs[1]}', "-", program, *harness.CHROMIUM_FLAGS,
             f"--user-data-dir={self.profile.name}", "--remote-debugging-pipe", "about:blank"],
            pass_fds=theirs, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        for end in (commands, their_answers, *theirs):
            os.close(end)
        self.answers, self.unread, self.events, self.session = answers, b"", [], {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = {"sessionId": self.send("Target.attachToTarget", flatten=True, **target)["sessionId"]}
        self.send("Page.enable")
        self.send("Runtime.enable")
        self.send("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        os.close(self.commands)
        self.process.wait()
        os.close(self.answers)
        self.profile.cleanup()

    def receive(self):
        while b"\0" not in self.unread:
            more = os.read(self.answers, 1 << 20)
            assert more, "Chromium has gone"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def send(self, method, **parameters):
        os.write(self.commands, json.dumps({"id": 1, "method": method, "params": parameters, **self.session}).encode() + b"\0")
        while "id" not in (message := self.receive()):
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def open(self, path, width=1440, height=1000, theme="light"):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        self.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": theme}])
        self.events.clear()
        self.send("Page.navigate", url=Path(path).as_uri())
        while not any(event["method"] == "Page.loadEventFired" for event in self.events):
            self.events.append(self.receive())
        self.send("Runtime.evaluate", expression=PROBES)

    def ask(self, expression):
        """Its value once the page has been drawn. Fails if the page has thrown an exception."""
        answer = self.send("Runtime.evaluate", expression=f"drawn().then(() => ({expression}))",
                           awaitPromise=True, returnByValue=True)
        thrown = [event for event in self.events if event["method"] == "Runtime.exceptionThrown"]
        assert not thrown and "exceptionDetails" not in answer, thrown or answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.ask(f"texts({json.dumps(selector)})")

    def press(self, *keys):
        for key in keys:
            event = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0)}
            text = {"Enter": "\r"}.get(key, key if len(key) == 1 else "")
            self.send("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.send("Input.dispatchKeyEvent", type="keyUp", **event)

    def type(self, text):
        self.send("Input.insertText", text=text)

    def mouse(self, kind, x, y, **parameters):
        self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, **parameters)

    def click(self, selector, text=None):
        """Scrolls the page to the element, clicks its middle, and returns that point."""
        point = self.ask(f"middleOf({json.dumps(selector)}, {json.dumps(text)})")
        for kind in ("mousePressed", "mouseReleased"):
            self.mouse(kind, *point, button="left", clickCount=1)
        return point

    def photograph(self, path):
        width, height = self.ask("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        picture = self.send("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        Path(path).write_bytes(base64.b64decode(picture["data"]))
