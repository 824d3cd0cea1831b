import inspect

import pytest
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from fedmill.coordinator.http import _Protocol

OVERRIDDEN = [
    name for name, member in vars(_Protocol).items() if inspect.isfunction(member) and name[0] != "_"
]


@pytest.mark.parametrize("name", OVERRIDDEN)
def test_uvicorn_still_has_each_method_that_we_override(name):
    ours, theirs = (inspect.signature(getattr(kind, name)) for kind in (_Protocol, HttpToolsProtocol))
    assert list(ours.parameters) == list(theirs.parameters)
