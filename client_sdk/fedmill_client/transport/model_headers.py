"""Reads which tensors a model has, without fetching their values."""

from functools import partial

from fedmill_client.errors import Interrupted
from fedmill_client.transport.connection import Connection, path
from fedmill_client.wire.header import PREFIX_BYTES, header_length, parse_header


def tensor_names(connection: Connection, run: str, model: str, patience: float) -> tuple[str, ...]:
    def beginning(size: int) -> bytes:
        content, headers = b"", {"Accept-Encoding": "identity", "Range": f"bytes=0-{size - 1}"}
        with connection.stream(
            "GET", path("runs", run, "models", model, "weights"), headers=headers
        ) as response:
            for chunk in response.iter_raw():
                content += chunk
                if len(content) > size:  # A proxy has dropped the range.
                    break
        if len(content) < size:
            raise Interrupted(f"the model {model} of run {run!r} was cut off inside its header")
        return content[:size]

    length = header_length(connection.retry(partial(beginning, PREFIX_BYTES), patience))
    content = connection.retry(partial(beginning, PREFIX_BYTES + length), patience)
    return parse_header(content[PREFIX_BYTES:]).order
