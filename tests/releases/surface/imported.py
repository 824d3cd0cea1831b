"""What the fedmill on Python's path offers to Python programs and to the shell.

It runs as a process of its own, under any source, and writes its entries as JSON to the file that it is given.
``FEDMILL_URL`` and ``FEDMILL_TOKEN`` name a coordinator that has the stored runs.
"""

import importlib
import inspect
import json
import os
import sys
import typing
from pathlib import Path
from unittest import mock

import typer.main

import fedmill
import fedmill_client
from fedmill.cli.commands import app
from fedmill.settings import Settings
from fedmill_client import Client, SiteData, errors

MODULES = ("fedmill", "fedmill.aggregation", "fedmill_client", "fedmill_client.flower")
NEVER_CONSTRUCTED = ("Task", "Run", "Model")
PROTOCOLS = ("__enter__", "__exit__", "__iter__", "__len__", "__getitem__")
ERRORS = {
    name: value
    for name, value in vars(errors).items()
    if isinstance(value, type) and issubclass(value, errors.FedmillError) and not name.startswith("_")
}


def python():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            path, value = ("python", module.__name__, name), getattr(module, name)
            yield path, ()
            if isinstance(value, type):
                yield from _members(path, value)
            if callable(value) and name not in NEVER_CONSTRUCTED:
                yield from _call(path, value)
    yield from _members(
        ("python", "fedmill", "simulate", "result"), typing.get_type_hints(fedmill.simulate)["return"]
    )
    with Client() as client:
        for name in [name for name in dir(client) if not name.startswith("_")]:
            if not callable(value := getattr(client, name)):
                yield from _members(("python", "fedmill_client", "Client", name), type(value))
    for name, error in ERRORS.items():
        path = ("python", "fedmill_client.errors", name)
        yield path, [f"is {base.__name__}" for base in error.__mro__[1:] if base.__name__ in ERRORS]
        yield (
            path,
            [f"has {name}" for name in dir(error("")) if name[0] != "_" and not hasattr(Exception, name)],
        )
        yield from _call(path, error.__init__, skip=1)
        yield ("error codes", error.code), [str(error.status), f"raises {name}"]


def _members(path, cls):
    """A property, a field and a plain attribute are all the same to a program."""
    own = [base for base in cls.__mro__ if base.__module__.startswith("fedmill")]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    yield path, [f"has {name}" for name in PROTOCOLS if hasattr(cls, name)]
    public = {name: getattr(fedmill_client, name) for name in fedmill_client.__all__}
    yield path, [f"is {name}" for name, value in public.items() if value in cls.__mro__[1:]]
    abstract = getattr(cls, "__abstractmethods__", ())
    for name in names:
        if name in abstract:
            yield (*path, name), ["abstract"]
        elif name.startswith("_") or name in ("model_config", "model_post_init"):
            continue
        yield (*path, name), ()
        if inspect.isfunction(member := inspect.getattr_static(cls, name, None)):
            yield from _call((*path, name), member, skip=1, is_overridden=name in abstract)
        elif isinstance(member, classmethod | staticmethod):
            yield from _call((*path, name), getattr(cls, name))


def _call(path, function, skip=0, is_overridden=False):
    """A plugin must take every parameter of a method that it overrides, also one that has a default."""
    yield (*path, "()"), ()
    for place, parameter in enumerate(list(inspect.signature(function).parameters.values())[skip:], 1):
        if stars := {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind):
            yield (*path, "()", stars), ()
            continue
        traits = {
            f"position {place}": parameter.kind != parameter.KEYWORD_ONLY,
            "by name": parameter.kind != parameter.POSITIONAL_ONLY,
            "required": is_overridden or parameter.default is parameter.empty,
        }
        yield (*path, "()", parameter.name), _those_that_hold(traits)


def commands(command, path=("commands", "fedmill")):
    yield path, ()
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    for one in command.params:
        traits = {"required": one.required, "several": one.multiple or one.nargs == -1}
        traits |= {
            json.dumps(getattr(choice, "value", choice)): True for choice in one.type_descriptor.choices or ()
        }
        traits[f"from {one.envvar}"] = one.envvar
        if one in arguments:
            yield (*path, f"argument {arguments.index(one) + 1}"), _those_that_hold(traits)
        else:
            traits["flag" if one.is_flag else "takes a value"] = True
            yield from (((*path, flag), _those_that_hold(traits)) for flag in one.opts + one.secondary_opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, (*path, name))


def exit_codes():
    def code(*arguments):
        try:
            app(list(arguments), prog_name="fedmill")
        except SystemExit as exit:
            return [str(int(exit.code or 0))]

    yield ("exit codes", "done"), code("workers")
    yield ("exit codes", "wrong arguments"), code("workers", "--no-such-flag")
    yield ("exit codes", "a run that was awaited is cancelled"), code("runs", "wait", "cancelled")
    for error in (*ERRORS.values(), TimeoutError, FileNotFoundError, KeyboardInterrupt, BrokenPipeError):
        with mock.patch.object(Client, "workers", side_effect=error("as planned")):
            yield ("exit codes", error.__name__), code("workers")


def settings():
    prefix = Settings.model_config["env_prefix"]
    for name, field in Settings.model_fields.items():
        choices = (
            typing.get_args(field.annotation) if typing.get_origin(field.annotation) is typing.Literal else ()
        )
        traits = {"required": field.is_required()} | {json.dumps(choice): True for choice in choices}
        yield ("settings", f"{prefix}{name}".upper()), _those_that_hold(traits)


def client_variables():
    """Those that a client is seen to look up."""
    kind = type(os.environ)
    with mock.patch.object(kind, "__getitem__", autospec=True, side_effect=kind.__getitem__) as look_up:
        Client().close()
        SiteData()
    names = {call.args[1] for call in look_up.call_args_list}
    return [(("client variables", name), ()) for name in names if name.startswith("FEDMILL_")]


def _those_that_hold(traits):
    return [trait for trait, holds in traits.items() if holds]


if __name__ == "__main__":
    sections = python(), commands(typer.main.get_command(app)), settings(), client_variables(), exit_codes()
    Path(sys.argv[1]).write_text(json.dumps([entry for section in sections for entry in section]))
