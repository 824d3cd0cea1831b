"""One run, and all that an operator does with it."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from httpx_sse import EventSource

from fedmill_client.errors import Conflict, Invalid, Transient
from fedmill_client.files import folders
from fedmill_client.files.weight_files import Checkpoint, read_weights
from fedmill_client.operator.context import Context, changed_config, with_marked_config
from fedmill_client.operator.models import Model
from fedmill_client.operator.records import Event, Round, RunFields, TaskRecord
from fedmill_client.records import Record
from fedmill_client.site.auxiliary import checked, patterns_of
from fedmill_client.site.modules import Module, ModuleState, is_module
from fedmill_client.site.selection import as_entries
from fedmill_client.transport import uploads
from fedmill_client.transport.connection import ENDLESS, PathLike, log, path

InitialModel = Mapping[str, Any] | Module | PathLike | Model
"""Tensors by name, a ``torch.nn.Module``, the path of a file or a Hugging Face folder, or another run's model."""


def as_checkpoint(model: InitialModel) -> Checkpoint:
    if isinstance(model, str | os.PathLike):
        return folders.read_folder(Path(model)) if Path(model).is_dir() else read_weights(Path(model))
    if is_module(model):
        return Checkpoint(ModuleState(model).entries, {"format": "pt"}, merges_ties=True)
    return model if isinstance(model, Checkpoint) else Checkpoint(as_entries(model))


class Run(RunFields):
    """Its fields are those of its latest call; ``refresh`` reads them anew."""

    def __init__(self, fields: Mapping[str, Any], context: Context) -> None:
        self._take(fields)
        self._connection = context.connection.of_run(fields.get("id"))
        self._context = replace(context, connection=self._connection)

    @property
    def warnings(self) -> list[str]:
        """What in the spec is allowed, but is probably not what was meant."""
        return list(self.get("warnings", ()))

    def refresh(self) -> Self:
        return self._become("GET")

    def set_initial_model(self, model: InitialModel, *, auxiliary: Mapping[str, Any] | None = None) -> Model:
        """Stores ``v0``, without the tensors that the spec makes ``local``, and with those of ``auxiliary``."""
        beside = checked(auxiliary, patterns_of(self))
        if isinstance(model, Model):
            if beside:
                raise Invalid(
                    "another run's model is copied as it is; to add auxiliary, pass model.weights()"
                )
            source = {"run": model.run, "model": model.name}
            copy = partial(
                self._connection.send,
                "POST",
                self._route("models", "initial"),
                json=source,
                silence=model.size / uploads.SLOWEST_STORAGE,
            )
            fields = self._connection.json(self._connection.retry(copy))
        else:
            checkpoint = as_checkpoint(model)
            checkpoint = replace(checkpoint, entries={**checkpoint.entries, **beside})
            fields = self._context.outlet.initial_model(
                self.name, self.get("id"), checkpoint, self.spec["local"], self.spec["frozen"]
            )
        known = self.warnings
        self.refresh()._log_warnings(known)
        return self._model(fields)

    def start(self) -> Self:
        return self._become("POST", "start")

    def pause(self) -> Self:
        return self._become("POST", "pause")

    def resume(self) -> Self:
        return self._become("POST", "resume")

    def cancel(self) -> Self:
        return self._become("POST", "cancel")

    def rollback(self, to: str) -> Self:
        """Makes an earlier model of a paused run the start of its next round."""
        return self._become("POST", "rollback", body={"to": to})

    def finish(self) -> Self:
        """Ends training now. The run is ``finished`` once its final evaluation is."""
        return self._become("POST", "finish")

    def extend(self, rounds: int) -> Self:
        """Takes a finished run on to this new total of rounds."""
        return self._become("POST", "extend", body={"rounds": rounds})

    def change(self, *, now: bool = False, **changes: Any) -> Self:
        """Sets ``rounds``, ``config``, ``sites``, ``updates_per_round``, ``min_updates``, ``deadline`` or ``grace``.

        ``config`` is replaced whole. With ``now``, a lowered quorum holds for the open round too.
        """
        known, body = self.warnings, self._context.with_encoded_config(changes)
        self._become("PATCH", body=body, now=now or None)._log_warnings(known)
        return self

    def update_config(self, keys: Mapping[str, Any], *, remove: Sequence[str] = ()) -> Self:
        """Sets these keys of ``config`` and removes those, from the next round on. The others stay."""
        return self.change(config=changed_config(self.refresh(), keys, remove))

    def delete(self) -> None:
        self._connection.call("DELETE", self._route(), repeatable=False)

    def wait(self, timeout: float | None = None) -> Self:
        """Returns once the run has finished or been cancelled.

        Raises ``Conflict`` if a failed round pauses it, and ``TimeoutError`` after ``timeout`` seconds.
        """

        def has_ended() -> bool:
            self._take(self._connection.call("GET", self._route(), patience=timeout or ENDLESS))
            if self.state == "paused" and self.reason:
                raise Conflict(f"run {self.name!r} is paused: {self.reason}")
            return self.ended_at is not None

        poll(has_ended, timeout, lambda: f"run {self.name!r} has not ended. {self.waiting_for}")
        return self

    def result(self) -> dict[str, Any]:
        """What an analysis has found. Raises ``Conflict``, with the reason, until then or if the data has no answer."""
        document: dict[str, Any] = self._connection.call("GET", self._route("result"))
        return document

    def result_csv(self) -> str:
        return self._connection.text(self._route("result"), format="csv")

    def model(self, name: str = "latest") -> Model:
        """A version, such as ``v3``, or an alias."""
        return self._model(self._connection.call("GET", self._route("models", name)))

    def models(self) -> list[Model]:
        return [self._model(item) for item in self._connection.items(self._route("models"))]

    def set_alias(self, alias: str, model: str) -> Model:
        return self._model(self._connection.call("PUT", self._route("aliases", alias), {"model": model}))

    def remove_alias(self, alias: str) -> None:
        self._connection.call("DELETE", self._route("aliases", alias), repeatable=False)

    def round(self, number: int) -> Round:
        return _round(self._connection.call("GET", self._route("rounds", number)))

    def rounds(self, *, after: int = 0) -> list[Round]:
        return [_round(item) for item in self._connection.items(self._route("rounds"), cursor=after)]

    def close_round(self, number: int) -> Round:
        """Stops waiting for an open round's missing sites, and aggregates the updates that it has."""
        return _round(self._connection.call("POST", self._route("rounds", number, "close")))

    def abandon_round(self, number: int) -> Round:
        """Gives up a round that has not ended, such as a secure one that cannot be opened. The next trains anew."""
        return _round(self._connection.call("POST", self._route("rounds", number, "abandon")))

    def tasks(self, round: int, *, counted: bool = False) -> list[TaskRecord]:
        """A round's train tasks, with each site's progress, update, failure or rejection.

        With ``counted``, an update of an async run goes with the round that counted it.
        """
        return self._context.task_records(self._route("rounds", round, "tasks"), counted=counted or None)

    def absences(self, round: int) -> Record:
        """The ``count`` of sites that never came, declined, or were revoked or removed, and the first ``sites``."""
        return Record(self._connection.call("GET", self._route("rounds", round, "absences")))

    def metrics(self, format: Literal["jsonl", "csv", "mindspore"] = "jsonl") -> str:
        """One line for each round that has ended."""
        return self._connection.text(self._route("metrics"), format=format)

    def verify(self, round: int, timeout: float | None = None) -> Record:
        """Has a worker recompute a round. The result's ``state`` is confirmed, differs or failed."""
        self._connection.call("POST", self._route("rounds", round, "verify"))
        poll(
            lambda: self.round(round)["verification"]["state"] != "pending",
            timeout,
            lambda: "no worker has finished it",
        )
        return Record(self.round(round)["verification"])

    def evaluate(self, *models: str) -> Record:
        """Asks every site to score these models, also after the run has finished. Returns the matrix so far."""
        return Record(self._connection.call("POST", self._route("evaluations"), {"models": models}))

    def privacy(self) -> Record:
        """The privacy statement: the guarantee, who is trusted, what is outside it, and the mechanisms."""
        return Record(self._connection.call("GET", self._route("privacy")))

    def matrix(self) -> Record:
        """Models × sites: ``sites``, and ``rows`` with each model's ``cells``."""
        return Record(self._connection.call("GET", self._route("matrix")))

    def matrix_csv(self) -> str:
        return self._connection.text(self._route("matrix"), format="csv")

    def events(
        self, *, after: int = 0, before: int | None = None, tail: int | None = None, follow: bool = False
    ) -> Iterator[Event]:
        """The events between these ids, or the last ``tail``. With ``follow``, also those to come."""
        if follow and before is not None:
            raise Invalid("before ends the events, so it does not go with follow")
        for fields in self._connection.items(self._route("events"), cursor=after, before=before, tail=tail):
            after = fields["id"]
            yield Event(fields)
        while follow:
            with (
                suppress(Transient),
                self._connection.stream(
                    "GET", self._route("events", "stream"), params={"cursor": after}
                ) as response,
            ):
                for message in EventSource(response).iter_sse():
                    if message.event == "end":
                        return
                    if message.data:
                        event = Event(message.json())
                        after = event.id
                        yield event
            time.sleep(1)
            self._connection.call("GET", self._route(), patience=ENDLESS)

    def _route(self, *segments: object) -> str:
        return path("runs", self.name, *segments)

    def _become(self, method: str, *segments: str, body: Any = None, **params: Any) -> Self:
        self._take(self._connection.call(method, self._route(*segments), body, **params))
        return self

    def _take(self, fields: Mapping[str, Any]) -> None:
        """The spec's ``config`` is marked, so that it can be sent back without being encoded twice."""
        self._fields = {**fields, "spec": with_marked_config(fields["spec"])} if "spec" in fields else fields

    def _log_warnings(self, known: Sequence[str] = ()) -> None:
        for warning in self.warnings:
            if warning not in known:
                log.warning("%s", warning)

    def _model(self, fields: Mapping[str, Any]) -> Model:
        return Model(fields, self.name, self.spec, self._context)


def _round(fields: Mapping[str, Any]) -> Round:
    return Round({**fields, "settings": with_marked_config(fields["settings"])})


def poll(is_done: Callable[[], bool], timeout: float | None, complaint: Callable[[], str]) -> None:
    """Asks often at first, and less often the longer it takes."""
    started = time.monotonic()
    while not is_done():
        waited = time.monotonic() - started
        if timeout is not None and waited >= timeout:
            raise TimeoutError(f"after {timeout:g} s, {complaint()}")
        time.sleep(min(0.005 + waited / 10, 1))
