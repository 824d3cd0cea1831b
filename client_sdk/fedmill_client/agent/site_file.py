"""``site.yaml``: where the coordinator is, which apps the site runs, and what may leave."""

import difflib
import hashlib
import json
import math
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from fedmill_client.errors import Invalid
from fedmill_client.files.spec_file import read_document
from fedmill_client.records import Json
from fedmill_client.site.policy import RULES, Policy
from fedmill_client.site.policy.secure import Secure
from fedmill_client.wire import durations

T = TypeVar("T")

KEYS = (
    *("url", "token_file", "ca", "cert", "state_dir", "work_dir", "data_root"),
    *("concurrency", "timeout", "apps", "policy"),
)
HANDLER_KEYS = ("python", "data", "types")
APP_KEYS = ("handler", "command", "timeout", "env", *HANDLER_KEYS)
DEFAULT_TIMEOUT = 24 * 3600.0
MOST_AT_ONCE = 64


@dataclass(frozen=True)
class App:
    """All that decides how an app is run. It has a ``handler`` or a ``command``."""

    name: str
    folder: Path
    data_root: Path | None
    timeout: float
    env: Mapping[str, str]
    command: tuple[str, ...]
    handler: str | None
    python: tuple[str, ...]
    data: str | None
    types: str | None

    @property
    def variables(self) -> dict[str, str]:
        """What its environment has beside the agent's own."""
        return ({"FEDMILL_DATA_ROOT": str(self.data_root)} if self.data_root else {}) | dict(self.env)


@dataclass(frozen=True)
class SiteFile:
    path: Path
    url: str
    token_file: Path
    ca: Path | None
    cert: Path | None
    state_dir: Path
    work_dir: Path
    data_root: Path | None
    concurrency: int
    timeout: float
    apps: Mapping[str, App]
    policy: Policy = field(compare=False)
    terms: str
    """A digest of the policy, its roster and the apps. When it changes, a run that was declined may be welcome."""

    def read_token(self) -> str:
        try:
            token = self.token_file.read_text("utf-8-sig", "replace").strip()
        except OSError as error:
            raise Invalid(f"cannot read the token in {self.token_file}: {error.strerror}") from None
        if not re.fullmatch("[!-~]+", token):
            raise Invalid(f"{self.token_file} must hold the site's token, as plain text, and nothing else")
        return token


def read(path: Path, *, with_policy: bool = True) -> SiteFile:
    """Raises ``Invalid`` with the file and the key at fault."""
    path = path.absolute()
    document, folder = read_document(path), path.parent
    with _at(str(path)):
        keys = _Keys(document, KEYS)

        def place(value: Any) -> Path:
            return folder / Path(_text(value)).expanduser()

        url, token_file = keys.require("url", _url), keys.require("token_file", place)
        state_dir = keys.get("state_dir", place) or folder / "state"
        data_root = keys.get("data_root", place)
        timeout = keys.get("timeout", _seconds) or DEFAULT_TIMEOUT
        apps = keys.get("apps", lambda value: _apps(value, folder, data_root, timeout)) or {}
        rest: dict[str, Any] = {
            "ca": keys.get("ca", place) or _named_by("FEDMILL_CA"),
            "cert": keys.get("cert", place) or _named_by("FEDMILL_CERT"),
            "work_dir": keys.get("work_dir", place) or state_dir / "tasks",
            "concurrency": keys.get("concurrency", _concurrency) or 1,
        }
        policy = _policy(document, folder) if with_policy else Policy.absent()
    roster = (secure := policy.rule(Secure)) and secure.keys
    terms = [policy.document, roster, data_root, {name: asdict(app) for name, app in apps.items()}]
    return SiteFile(
        path=path,
        url=url,
        token_file=token_file,
        state_dir=state_dir,
        data_root=data_root,
        timeout=timeout,
        apps=apps,
        policy=policy,
        terms=hashlib.sha256(json.dumps(terms, sort_keys=True, default=str).encode()).hexdigest(),
        **rest,
    )


def state_dir_of(path: Path) -> Path:
    """Needs no more of the file to be right, so that the record can be read while the rest is being mended."""
    document = read_document(path)
    with _at(str(path)):
        named = _mapping(document).get("state_dir", "state")
    with _at(f"{path}: state_dir"):
        return path.absolute().parent / Path(_text(named)).expanduser()


@contextmanager
def _at(where: str) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise Invalid(f"{where}: {error.detail}") from None


class _Keys:
    def __init__(self, document: Any, known: Collection[str]) -> None:
        self._document = _mapping(document)
        for key in self._document.keys() - set(known):
            close = difflib.get_close_matches(str(key).lower(), known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
            if key == "token":
                hint = "put the token in a file of its own, and name that with token_file"
            elif key in (rule.key for rule in RULES):
                hint = "it belongs under policy, indented"
            raise Invalid(f"unknown key {key!r}; {hint}")

    def get(self, key: str, parse: Callable[[Any], T]) -> T | None:
        return self.require(key, parse) if key in self._document else None

    def require(self, key: str, parse: Callable[[Any], T]) -> T:
        if key not in self._document:
            raise Invalid(f"the key {key} is missing")
        with _at(key):
            return parse(self._document[key])


def _named_by(variable: str) -> Path | None:
    return Path(os.environ[variable]) if os.environ.get(variable) else None


def _policy(document: Json, folder: Path) -> Policy:
    if "policy" not in document:
        named = _named_by("FEDMILL_POLICY")
        return Policy.load(named) if named else Policy.absent()
    match document["policy"]:
        case str(name) if name.strip():
            return Policy.load(folder / Path(name).expanduser())
        case dict(keys):
            return Policy.load(keys, folder)
    raise Invalid("policy: must hold the policy's keys, indented, or name a file; {} takes every default")


def _apps(value: Any, folder: Path, data_root: Path | None, timeout: float) -> dict[str, App]:
    apps = {}
    for name, entry in _mapping({} if value is None else value).items():
        with _at(str(name)):
            keys = _Keys(entry, APP_KEYS)
            if ("handler" in entry) == ("command" in entry):
                raise Invalid('give either a handler, such as "my_site:handle", or a command')
            if "command" in entry and (stray := [key for key in HANDLER_KEYS if key in entry]):
                raise Invalid(f"{stray[0]} goes with a handler, not with a command")
            apps[str(name)] = App(
                name=str(name),
                folder=folder,
                data_root=data_root,
                timeout=keys.get("timeout", _seconds) or timeout,
                env=keys.get("env", _variables) or {},
                command=keys.get("command", _words) or (),
                handler=keys.get("handler", _reference),
                python=keys.get("python", _words) or (sys.executable,),
                data=keys.get("data", _reference),
                types=keys.get("types", _reference),
            )
    return apps


def _mapping(value: Any) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise Invalid("must hold keys with their values")
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise Invalid("has no value" if value in (None, "") else f"must be text, not {value!r:.80}")
    return value


def _url(value: Any) -> str:
    if not re.match("(?i)https?://[^/]", url := _text(value).strip()):
        raise Invalid(f"must begin with https:// or http://, unlike {url!r:.80}")
    return url


def _seconds(value: Any) -> float:
    try:
        seconds = durations.seconds(str(value))
    except ValueError as error:
        raise Invalid(str(error)) from None
    if not 0 < seconds < math.inf:
        raise Invalid("must be a length of time above zero")
    return seconds


def _concurrency(value: Any) -> int:
    if type(value) is not int or not 1 <= value <= MOST_AT_ONCE:
        raise Invalid(f"must be a whole number from 1 to {MOST_AT_ONCE}, not {value!r:.80}")
    return value


def _reference(value: Any) -> str:
    module, _, name = _text(value).partition(":")
    if module.endswith(".py") or not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        raise Invalid(
            f'must be a module, with no .py, and a name in it, as in "my_site:handle"; not {value!r:.80}'
        )
    return f"{module}:{name}"


def _word(value: Any) -> str:
    # YAML has read 0.10 as 0.1 and True as true by now, so only whole numbers are sure to be what was typed.
    if type(value) not in (str, int) or "\0" in str(value):
        raise Invalid(f"{value!r:.80} must be text; put it in quotes")
    return str(value)


def _words(value: Any) -> tuple[str, ...]:
    if isinstance(value, str) and len(value.split()) == 1:
        value = [value]
    if not isinstance(value, list) or not value:
        raise Invalid(
            "must be a list of the program and its arguments, as in [Rscript, train.R]; no shell is used"
        )
    return tuple(map(_word, value))


def _variables(value: Any) -> dict[str, str]:
    for name in _mapping(value):
        if not re.fullmatch(r"[A-Za-z_]\w*", str(name)):
            raise Invalid(f"{name!r:.80} is not the name of a variable")
    return {name: _word(text) for name, text in value.items()}
