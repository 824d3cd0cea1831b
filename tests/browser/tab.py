"""One browser tab, watched for errors and for requests that leave the coordinator."""

from playwright.sync_api import expect

from tests.support.stacks import ADMIN_TOKEN

PATIENCE_MS = 60_000


class Tab:
    def __init__(self, context):
        self.page = context.new_page()
        self.page.set_default_timeout(PATIENCE_MS)
        self.url = None
        self.requests = []
        self.complaints = []
        self._tolerated = []
        self.page.on("console", self._logged)
        self.page.on("pageerror", lambda error: self.complaints.append(error.stack))
        context.on("request", lambda request: self.requests.append(request.url))
        context.route(lambda url: not url.startswith(f"{self.url}/"), self._stop)

    def visit(self, url, path="/"):
        self.url = url
        self.page.goto(url + path)
        return self.page

    def open(self, url, place="runs", token=ADMIN_TOKEN):
        """The dashboard at this place, signed in."""
        self.visit(url, f"/#/{place}")
        self.paste(token)
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()
        return self.page

    def paste(self, token):
        self.page.get_by_label("Admin or viewer token").fill(token)
        self.page.keyboard.press("Enter")

    def press(self, name):
        """Presses a button with the keyboard."""
        self.page.get_by_role("button", name=name, exact=True).last.press("Enter")

    def send(self, name):
        """Presses a button, and waits for the answer to its request. None leaves while the test does not wait."""
        with self.page.expect_response(lambda response: response.request.method != "GET"):
            self.press(name)

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).press("Enter")

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def sites(self, number):
        """The rows of a round's card."""
        return self.card(f"Round {number}").get_by_role("list", name="Sites").get_by_role("listitem")

    def chart(self, name):
        chart = self.page.locator("curve-chart", has=self.page.get_by_role("heading", name=name, exact=True))
        expect(chart.locator(".scatterlayer .trace").first).to_be_attached()
        return chart

    def curve(self, name):
        """The lines that the chart library has drawn for this name, each as its rounds and values."""
        return self.chart(name).locator(".plot").evaluate("plot => plot.data.map(({x, y}) => [x, y])")

    def set_hidden(self, hidden):
        """Coming into view also makes the page refresh at once."""
        self.page.evaluate(
            """hidden => {
                Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    def refresh(self):
        self.set_hidden(False)

    def tolerate(self, *texts):
        """The browser itself logs each request that fails, which some tests bring about."""
        self._tolerated += texts

    def _logged(self, message):
        if message.type == "error" and not any(text in message.text for text in self._tolerated):
            self.complaints.append(f"{message.text} ({message.location['url']})")

    def _stop(self, route):
        self.complaints.append(f"a request left the coordinator: {route.request.url}")
        route.abort()
