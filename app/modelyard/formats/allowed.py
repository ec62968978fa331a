"""Allow-lists: the names that loading a model may use without counting as running its code."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from modelyard.formats.naming import printable

MAX_LISTED = 200


@cache
def allow_list(format: str) -> frozenset[str]:
    """In `allowed.txt`, a word that ends in a dot is the module of the names that follow it."""
    found, module = set(), ""
    for line in (Path(__file__).parent / format / "allowed.txt").read_text().splitlines():
        for word in line.partition("#")[0].split():
            if word.endswith("."):
                module = word
            else:
                found.add(module + word)
    return frozenset(found)


def listed(names: Iterable[str]) -> list[str]:
    """As `Description.code` has them."""
    found = sorted({printable(name[:200]) for name in names})
    if len(found) > MAX_LISTED:
        found[MAX_LISTED:] = [f"and {len(found) - MAX_LISTED} more"]
    return found
