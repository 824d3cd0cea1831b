"""Sites that go through a secure round one message at a time, so that a test can stop or spoil any of them."""

import json

import numpy as np

from fedmill_client.wire.features import FEATURES
from tests.support.secure_rounds import Site

PHASES = ("offer", "share", "upload", "confirm", "reveal")


class PhaseSite:
    """Takes a task of a run whose model is ``w``, and sends each message over plain HTTP when it is told to."""

    def __init__(self, stack, run, name, values, examples=1):
        self.http = stack.raw(stack.token(name))
        taken = self.http.post(
            f"/v1/runs/{run.name}/tasks", params={"wait": 60, "supports": ",".join(FEATURES)}
        )
        self.task = taken.raise_for_status().json()
        self.route = f"/v1/tasks/{self.task['id']}"
        model = run.model(self.task["model"]).weights()
        self.masker = Site(self.task, model, {"w": np.array(values, np.float32)}, examples)
        self._messages = {}

    def get(self, what, wait=0):
        return self.http.get(f"{self.route}/secure/{what}", params={"wait": wait})

    def fetch(self, what):
        response = self.get(what, wait=60)
        assert response.status_code == 200, response.text
        return response.json() if what == "outcome" else response.json()[what]

    def message(self, phase):
        """The same each time."""
        if phase not in self._messages:
            masker = self.masker
            self._messages[phase] = {
                "offer": lambda: {
                    "offer": masker.offer.to_json(),
                    "metrics": {"loss": masker.offer.examples},
                },
                "share": lambda: {"boxes": masker.boxes(self.fetch("offers"))},
                "upload": lambda: masker.upload(self.fetch("boxes")),
                "confirm": lambda: {"signature": masker.confirmation(self.fetch("uploads"))},
                "reveal": self._shares,
            }[phase]()
        return self._messages[phase]

    def put(self, phase, body=None, **params):
        body = self.message(phase) if body is None else body
        if phase == "upload":
            params = {"examples": self.masker.offer.examples, "masked": True} | params
            return self.http.put(f"{self.route}/update", params=params, content=body)
        names = {"share": "boxes", "confirm": "confirmation", "reveal": "shares"}
        return self.http.put(f"{self.route}/secure/{names.get(phase, phase)}", content=json.dumps(body))

    def _shares(self):
        self.message("confirm")
        return self.masker.shares(self.fetch("confirmations"))


def enter(stack, run, values, examples=None):
    """A site for each name in ``values``."""
    examples = examples or {}
    return [PhaseSite(stack, run, name, own, examples.get(name, 1)) for name, own in values.items()]


def send(sites, *phases):
    """Phase after phase, each site's message, which must be taken."""
    for phase in phases:
        for site in sites:
            response = site.put(phase)
            assert response.is_success, response.text
