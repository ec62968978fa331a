"""The rules of a `.gitignore` file. Hugging Face's client leaves it to the server to apply them.

Each part of a path is matched by itself, with `fnmatch`, which never backtracks without bound.
"""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from modelyard.errors import TooLarge

MAX_COMPARISONS = 5_000_000
_ANY_DEPTH = "**"


class _Rule(NamedTuple):
    parts: list[str]
    only_folders: bool
    negated: bool

    def depths(self, names: list[str]) -> Iterator[int]:
        """How many names of the path the rule matches, for each way in which it does."""
        places, end = {0}, len(self.parts)
        for depth, name in enumerate(names, 1):
            staying = {at for at in places if at < end and self.parts[at] == _ANY_DEPTH}
            trying = (places | {at + 1 for at in staying}) - staying - {end}
            places = staying | {at + 1 for at in trying if fnmatchcase(name, self.parts[at])}
            if end in places and not (self.only_folders and depth == len(names)):
                yield depth


def _parse(line: str) -> _Rule:
    pattern = re.sub(r"\\(.)", r"[\1]", line.removeprefix("!").replace("[^", "[!"))
    pattern = pattern.replace("[!]", "!").rstrip(" ")
    body = pattern.removesuffix("/")
    body = body.removeprefix("/") if "/" in body else f"**/{body}"
    body = re.sub(r"(?<![^/])(\*\*/)+", "**/", body)
    parts = body.split("/") + (["*"] if body.split("/")[-1] == _ANY_DEPTH else [])
    return _Rule(parts, pattern.endswith("/"), line.startswith("!"))


def ignored(gitignore: str, paths: Collection[str]) -> set[str]:
    lines = gitignore.removeprefix("\ufeff").splitlines()
    rules = [_parse(line) for line in lines if line.strip() and not line.startswith("#")]
    names = sum(path.count("/") + 1 for path in paths)
    if names * sum(len(rule.parts) for rule in rules) > MAX_COMPARISONS:
        raise TooLarge("the .gitignore file has too many rules for paths this deep")
    # The last rule that matches decides, and nothing comes back from a folder that is ignored.
    return {
        path
        for path in paths
        if any({d: not r.negated for r in rules for d in r.depths(path.split("/"))}.values())
    }
