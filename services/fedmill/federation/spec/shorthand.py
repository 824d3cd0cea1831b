"""Lets a spec give a string in place of an object that has one main key."""

from pydantic import BaseModel, BeforeValidator


def shorthand(model: type[BaseModel], key: str) -> BeforeValidator:
    """Lets ``text`` stand for ``{key: text}``, in validation and in the published schema alike."""
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, str) else value, json_schema_input_type=model | str
    )
