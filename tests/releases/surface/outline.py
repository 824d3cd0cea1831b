"""The list of what a source offers, as an indented outline, and what counts as breaking it.

An entry is a path of names with a set of traits. Entries and traits may only be added, except for the traits
that demand something of a program: those may only be dropped, or come with something that is new as a whole.
"""

import re

DEMANDS = {"required", "abstract"}
INDENT, BEFORE_TRAITS, BETWEEN_TRAITS = "  ", " :: ", ", "


def render(entries):
    """``entries`` are pairs of a path and its traits. A path may come more than once."""
    merged = {}
    for path, traits in entries:
        for length in range(1, len(path)):
            merged.setdefault(path[:length], set())
        merged.setdefault(path, set()).update(traits)
    lines = []
    for path, traits in sorted(merged.items()):
        tail = BEFORE_TRAITS + BETWEEN_TRAITS.join(sorted(traits)) if traits else ""
        lines.append(INDENT * (len(path) - 1) + path[-1] + tail + "\n")
    return "".join(lines)


def parse(text):
    entries, path = {}, ()
    for line in text.splitlines():
        name, _, traits = line.lstrip().partition(BEFORE_TRAITS)
        depth = (len(line) - len(line.lstrip())) // len(INDENT)
        # No program depends on what the blanks in a route's path are called.
        path = (*path[:depth], re.sub(r"/\{\w+\}", "/{}", name))
        entries[path] = set(traits.split(BETWEEN_TRAITS)) - {""}
    return entries


def breaks(released, today):
    """Each way in which a program that was written against the first outline could fail under the second."""
    then, now = parse(released), parse(today)
    found = []
    for path, traits in then.items():
        if path in now:
            found += [(path, f"has lost {trait!r}") for trait in sorted(traits - DEMANDS - now[path])]
        elif len(path) == 1 or path[:-1] in now:
            found.append((path, "is gone"))
    for path, traits in now.items():
        if path[:-1] in then:
            found += [
                (path, f"is newly {trait}") for trait in sorted(traits & DEMANDS - then.get(path, set()))
            ]
    return [f"{' > '.join(path)} {what}" for path, what in found]
