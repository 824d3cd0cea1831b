"""Debian's Firefox, which Playwright cannot drive, through geckodriver's WebDriver protocol."""

from contextlib import contextmanager

import httpx

from tests.support.daemons import Listener
from tests.support.processes import free_port, wait_until
from tests.support.programs import require

ENTER = "\ue007"
_QUIET = {
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,  # The tests' servers have addresses, so it has no name to look up.
    "toolkit.telemetry.enabled": False,
}
_TEXTS = (
    "return [...document.querySelectorAll(arguments[0])].map((element) => (element.innerText ?? '').trim())"
)


class Geckodriver(Listener):
    def __init__(self, directory):
        self.port = free_port()
        argv = [
            require("geckodriver"),
            "--host",
            "127.0.0.1",
            "--port",
            self.port,
            "--websocket-port",
            free_port(),
        ]
        super().__init__(argv, {"HOME": directory}, log=directory / "geckodriver.log")


class Firefox:
    def __init__(self, http):
        self._http = http

    def visit(self, url):
        self._post("url", url=url)

    def resize(self, width):
        self._post("window/rect", width=width, height=900)

    def evaluate(self, script, *arguments):
        return self._post("execute/sync", script=script, args=arguments)

    def type(self, selector, keys):
        self._post(f"element/{self._find('css selector', selector)}/value", text=keys)

    def click(self, label):
        """The button or link with this text or label."""
        path = f'//*[self::a or self::button][normalize-space()="{label}" or @aria-label="{label}"]'
        self._post(f"element/{self._find('xpath', path)}/click")

    def expect(self, selector, *texts):
        """Waits until the elements that match have these texts."""
        try:
            wait_until(lambda: self.evaluate(_TEXTS, selector) == list(texts), 60)
        finally:
            assert self.evaluate(_TEXTS, selector) == list(texts)

    def _find(self, using, value):
        (reference,) = self._post("element", using=using, value=value).values()
        return reference

    def _post(self, route, **body):
        answer = self._http.post(route, json=body)
        assert answer.is_success, answer.text
        return answer.json()["value"]


@contextmanager
def firefox(directory):
    """It saves downloads in ``directory``."""
    preferences = _QUIET | {"browser.download.folderList": 2, "browser.download.dir": str(directory)}
    options = {"binary": str(require("firefox-esr")), "args": ["-headless"], "prefs": preferences}
    wanted = {"alwaysMatch": {"moz:firefoxOptions": options, "timeouts": {"implicit": 60_000}}}
    with Geckodriver(directory) as driver, httpx.Client(timeout=120, trust_env=False) as http:
        sessions = f"http://127.0.0.1:{driver.port}/session"
        answer = http.post(sessions, json={"capabilities": wanted})
        assert answer.is_success, answer.text
        http.base_url = session = f"{sessions}/{answer.json()['value']['sessionId']}"
        try:
            yield Firefox(http)
        finally:
            http.delete(session)
