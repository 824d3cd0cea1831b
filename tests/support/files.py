"""Uploads as a site without the SDK makes them."""

import json

import numpy as np
import safetensors.numpy


def file_of(tensors=None, *, w=(1, 2), **metadata):
    """A safetensors file written by the library. Metadata that is not text becomes JSON."""
    tensors = {"w": np.array(w, np.float32)} if tensors is None else tensors
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in metadata.items()}
    return safetensors.numpy.save(tensors, texts or None)


def put_update(stack, task, body, **params):
    url = f"/v1/tasks/{task.id}/update"
    return stack.raw(stack.token(task.site)).put(url, params={"examples": 1} | params, content=body)


def problem(response, status, code):
    """The ``detail`` of a response that must be this problem document."""
    assert (response.status_code, response.json().get("code")) == (status, code), response.text
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()["detail"]


def w(*values):
    return {"w": np.array(values, np.float32)}


def values_of(run, model="latest", name="w"):
    return run.model(model).weights()[name].tolist()
