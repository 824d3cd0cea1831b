"""Requests on plain sockets, whose bodies come when the test says."""

import http.client
import json
import selectors
import socket
from contextlib import contextmanager


@contextmanager
def begun(stack, line, token, length, start=b""):
    """A request whose body does not come."""
    with socket.create_connection(("127.0.0.1", stack.coordinator.port), timeout=30) as connection:
        head = (
            f"{line} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}\r\n\r\n"
        )
        connection.sendall(head.encode() + start)
        yield connection


def answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read() or "{}").get("detail")


def answers_so_far(connections):
    """Those that have something to read."""
    with selectors.DefaultSelector() as selector:
        for connection in connections:
            selector.register(connection, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select(0)]
