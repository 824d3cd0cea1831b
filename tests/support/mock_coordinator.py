"""A coordinator of one secure round, on loopback, that can be told to depart from the protocol.

One site, oslo, is the real SDK. The others are played in memory, and are honest unless a test changes them.
"""

import hashlib
import json
import secrets
import threading
from collections import defaultdict
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np

from fedmill_client import Client
from fedmill_client.wire.secure import crypto
from fedmill_client.wire.tensors import TensorFile
from tests.support.secure_rounds import SPEC, Round, Site, addressed_to

MODEL = {"w": np.zeros(4, np.float32)}
UPDATE = {"w": np.float32([0.125, -3.5, 7.25, 1e-3])}
OTHERS = ["bergen", "bodo", "tromso", "vardo"]
"""With oslo they are five, so the threshold is three."""
IDENTITIES = {name: crypto.Identity(hashlib.sha256(name.encode()).digest()) for name in OTHERS}
MESSAGES = ["offer", "boxes", "update", "confirmation", "shares"]
_FILE = b"".join(TensorFile(MODEL).chunks())


class Problem(Exception):
    def __init__(self, status, code, detail):
        self.document = {"status": status, "code": code, "detail": detail}


class MockRound:
    """``lies`` has, by the name of what oslo fetches, a function from the true answer to the one that it gets."""

    def __init__(self, spec=None, others=OTHERS, gone=(), **fields):
        self.task = {
            "id": secrets.token_hex(8),
            "kind": "train",
            "state": "open",
            "run": "study",
            "run_id": 1,
            "site": "oslo",
            "round": 1,
            "rounds": 5,
            "completed_rounds": 0,
            "model": "v0",
            "config": {},
            "model_sha256": hashlib.sha256(_FILE).hexdigest(),
            "model_size": len(_FILE),
            "deadline": None,
            "last_counted": None,
            "last_accepted": None,
            "frozen": [],
            "local": [],
            "buffers": [],
            "compression": None,
            "data": None,
            "contract": None,
            "project": None,
            "request": None,
            "secure_round": secrets.token_hex(16),
            "spec": SPEC | (spec or {}),
            **fields,
        }
        self.names, self.gone, self.lies = list(others), gone, {}
        self.received = defaultdict(list)
        """Every body that oslo has sent, by the last part of its route."""
        self.before, self.after = {}, {}
        """Functions to call around a request, by its method and that last part."""

    def site(self, name, identity=None, **changes):
        """Another site, whose task has those changes."""
        identity = identity or IDENTITIES.get(name)
        return Site(self.task | changes, MODEL, {"w": MODEL["w"] + 1}, name=name, identity=identity)

    @cached_property
    def sites(self):
        return {name: self.site(name) for name in self.names}

    @property
    def sent(self):
        """The protocol's messages that have come from oslo."""
        return [message for message in MESSAGES if self.received[message]]

    def answer(self, method, name, body):
        self.before.get((method, name), lambda: None)()
        if method == "GET":
            answer = self.outcome if name == "outcome" else {name: self._lie(name)}
        else:
            self.received[name].append(body if name == "update" else json.loads(body))
            answer = {"round": 1} if name == "update" else None
        self.after.get((method, name), lambda: None)()
        return answer

    def _lie(self, name):
        return self.lies.get(name, lambda truth: truth)(getattr(self, name))

    @cached_property
    def offers(self):
        return [self.received["offer"][-1]["offer"], *(site.offer.to_json() for site in self.sites.values())]

    @cached_property
    def all_boxes(self):
        dealt = {name: site.boxes(self.offers) for name, site in self.sites.items()}
        return dealt | {"oslo": self.received["boxes"][0]["boxes"]}

    @property
    def boxes(self):
        return addressed_to("oslo", self.all_boxes)

    @cached_property
    def files(self):
        staying = [name for name in self.sites if name not in self.gone]
        files = {name: self.sites[name].upload(addressed_to(name, self.all_boxes)) for name in staying}
        return files | {"oslo": self.received["update"][0]}

    @property
    def uploads(self):
        return sorted(self.files)

    @property
    def confirmations(self):
        others = {
            name: self.sites[name].confirmation(self.uploads) for name in self.uploads if name != "oslo"
        }
        return others | {"oslo": self.received["confirmation"][0]["signature"]}

    @property
    def outcome(self):
        counts = bool(self.received["shares"])
        return {"accepted": counts, "round": 1 if counts else None, "reason": None if counts else "abandoned"}

    def mean(self):
        """Opened with oslo's shares and the fewest others."""
        confirmations, others = self.confirmations, [name for name in self.uploads if name != "oslo"][:2]
        reveals = {name: self.sites[name].shares(confirmations) for name in others}
        encoding = self.sites[others[0]].steps.encoding
        opened = Round(
            encoding, list(self.all_boxes), self.files, reveals | {"oslo": self.received["shares"][0]}
        )
        return opened.sums()["w"]


class MockCoordinator(ThreadingHTTPServer):
    """Serves ``round``, whose task is open until it has an offer, and for good with ``repeats_task``."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.round, self.repeats_task = f"http://127.0.0.1:{self.server_port}", None, False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def serve(self, *arguments, **options):
        self.round, self.repeats_task = MockRound(*arguments, **options), False
        return self.round

    def client(self, state_dir, **options):
        return Client(self.url, "token", state_dir=state_dir, patience=1, **options)

    def answer(self, method, name, body):
        if name == "whoami":
            return {"name": "site:oslo", "role": "site", "site": "oslo"}
        if name == "weights":
            return _FILE
        if name == "tasks":
            return self.round.task if self.repeats_task or not self.round.received["offer"] else None
        if name == self.round.task["id"]:
            return self.round.task
        if name == "study":
            return {"name": "study", "id": 1, "spec": self.round.task["spec"]}
        return self.round.answer(method, name, body)


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            answer = self.server.answer(self.command, urlsplit(self.path).path.rpartition("/")[2], body)
            status, kind = 204 if answer is None else 200, "application/json"
        except Problem as problem:
            answer, status, kind = problem.document, problem.document["status"], "application/problem+json"
        content = (
            b"" if answer is None else answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        )
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST = do_GET

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # The test has stopped the site.

    def log_message(self, *_):
        pass
