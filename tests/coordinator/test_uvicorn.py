import inspect

import pytest
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from fedmill.coordinator.protocol import Protocol

OVERRIDDEN = [
    name
    for name in vars(Protocol)
    if name.startswith(("on_", "connection_", "data_", "_start_")) or name.endswith("_writing")
]


@pytest.mark.parametrize("name", OVERRIDDEN)
def test_uvicorn_still_has_each_method_that_we_override(name):
    ours, theirs = (inspect.signature(getattr(kind, name)) for kind in (Protocol, HttpToolsProtocol))
    assert list(ours.parameters) == list(theirs.parameters)
