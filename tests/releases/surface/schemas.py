"""The entries of a JSON Schema. The names of its definitions are no part of them."""

import json


def accepted(path, schema, document, traits=()):
    """What a program may send."""
    return _entries(path, [schema], document, set(traits), is_input=True)


def returned(path, schema, document):
    """What a program may count on getting."""
    return _entries(path, [schema], document, set(), is_input=False)


def _entries(path, schemas, document, traits, is_input, within=()):
    forms = [form for schema in schemas for form in _forms(schema, document) if id(form) not in within]
    for form in forms:
        values = [form["const"]] if "const" in form else form.get("enum", [])
        traits = traits | ({json.dumps(value) for value in values} or {form.get("type", "any")})
    if not is_input:
        traits = traits - {"null"} if traits & {"null", "any"} else traits | {"never null"}
    yield path, traits

    def below(path, schemas, traits=frozenset()):
        return _entries(path, schemas, document, traits, is_input, (*within, *map(id, forms)))

    for key, name in (("items", "[]"), ("additionalProperties", "*")):
        if inner := [form[key] for form in forms if isinstance(form.get(key), dict)]:
            yield from below((*path, name), inner)

    # Objects with a fixed `type`, such as a spec's filters, each have keys of their own.
    kinds = {}
    for form in forms:
        if "properties" in form:
            kind = form["properties"].get("type", {}).get("const")
            kinds.setdefault((*path, f"type={kind}") if kind else path, []).append(form)
    for owner, objects in kinds.items():
        for key in {key for one in objects for key in one["properties"]}:
            is_required = is_input and all(key in one.get("required", ()) for one in objects)
            inner = [one["properties"][key] for one in objects if key in one["properties"]]
            yield from below((*owner, key), inner, {"required"} if is_required else set())


def _forms(schema, document):
    """The alternatives that a schema allows, with references followed."""
    if "$ref" in schema:
        target = document
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        return _forms(target, document)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return [form for choice in choices for form in _forms(choice, document)]
    return [schema]
