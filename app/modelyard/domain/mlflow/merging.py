"""What an import should change, when both registries may have changed since the last one."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from modelyard.domain.mlflow import names, tags
from modelyard.domain.names import LATEST
from modelyard.domain.options import (
    MAX_DESCRIPTION_LENGTH,
    MAX_KEY_LENGTH,
    MAX_PAIRS,
    MAX_PAIRS_LENGTH,
    MAX_VALUE_LENGTH,
)
from modelyard.domain.versions import Model, Version
from modelyard.errors import sample

_SPARE_PAIRS, _SPARE_LENGTH = 200, 20_000  # For the tags that we add.
_DIGEST_LENGTH = 10
_DESCRIPTION = "="  # Its key among the tags, none of which can have it.


@dataclass(frozen=True)
class Notes:
    """What people wrote about a model or a version."""

    description: str
    tags: dict[str, str]

    @classmethod
    def fitted(
        cls, description: str | None, given: Mapping[str, str], notify: Callable[[str], object]
    ) -> "Notes":
        """MLflow's, within our limits. The longest values give way first."""
        text = (description or "").replace("\r\n", "\n")
        if (kept_text := tags.fit(text, MAX_DESCRIPTION_LENGTH)) != text.strip():
            notify("its description lost control characters, or its end")
        wanted = tags.stored({key: value or "" for key, value in given.items()})
        keys = [key for key in wanted if len(key) <= MAX_KEY_LENGTH and "=" not in key]
        keys = sorted(keys, key=lambda key: (len(wanted[key]), key))[: MAX_PAIRS - _SPARE_PAIRS]
        kept = {}
        room = MAX_PAIRS_LENGTH - _SPARE_LENGTH - sum(len(key) + _DIGEST_LENGTH + 1 for key in keys)
        for key in keys:
            kept[key] = tags.fit(wanted[key], max(0, min(room, MAX_VALUE_LENGTH)))
            room -= len(kept[key])
        if cut := [key for key, value in wanted.items() if kept.get(key) != value.strip()]:
            notify(f"these tags are whole only in MLflow: {sample(cut, len(cut))}")
        return cls(kept_text, kept)

    @classmethod
    def of(cls, record: Model | Version) -> "Notes":
        stage = {key: value for key, value in record.tags.items() if key == tags.STAGE}
        return cls(record.description, tags.stored(tags.shown(record.tags)) | stage)

    @property
    def entries(self) -> dict[str, str]:
        return self.tags | ({_DESCRIPTION: self.description} if self.description else {})

    @property
    def state(self) -> str:
        """A digest of each entry, by which the next import tells which side has changed it."""
        return " ".join(sorted(_digest(*entry) for entry in self.entries.items()))

    def marked(self) -> dict[str, str]:
        return self.tags | {tags.IMPORTED_STATE: self.state}


def _digest(key: str, value: str | None) -> str:
    return hashlib.sha256(json.dumps([key, value]).encode()).hexdigest()[:_DIGEST_LENGTH]


class Edit(NamedTuple):
    description: str
    tags: dict[str, str | None]
    kept: list[str]
    """What has another value in MLflow, and stays as it is here."""


def merge(record: Model | Version, theirs: Notes) -> Edit | None:
    """None if MLflow has nothing new. Each tag, and the description, is merged by itself."""
    state = record.tags.get(tags.IMPORTED_STATE, "")
    if theirs.state == state:
        return None
    base, here, there = set(state.split()), Notes.of(record).entries, theirs.entries
    changes, kept = dict[str, str | None](), []
    for key in sorted(here.keys() | there.keys()):
        ours, new = here.get(key), there.get(key)
        if ours == new or _digest(key, new) in base:
            continue
        if ours is None or _digest(key, ours) in base:
            changes[key] = new
        elif new is not None:
            kept.append("the description" if key == _DESCRIPTION else f"the tag {key}")
    description = changes.pop(_DESCRIPTION, record.description) or ""
    return Edit(description, changes | {tags.IMPORTED_STATE: theirs.state}, kept)


class Target(NamedTuple):
    spelling: str
    number: int


def alias_targets(
    aliases: Mapping[str, int], stages: Mapping[int, str], spelled: Mapping[str, str]
) -> dict[str, Target]:
    """Our aliases for MLflow's aliases and stages, so that each of its URIs keeps its meaning."""
    # In a stage, `models:/` finds the highest number.
    staged = {names.STAGE_ALIASES.get(stages[number]): number for number in sorted(stages)}
    targets = {alias: Target(alias, number) for alias, number in staged.items() if alias}
    for alias in sorted(aliases, key=lambda a: (a not in spelled.values(), a != a.lower(), a)):
        ours = names.alias_name(alias, spelled)
        if ours == LATEST or (ours in targets and staged.get(ours) != aliases[alias]):
            ours = names.unique_alias(alias)
        targets[ours] = Target(alias, aliases[alias])
    return targets


def write_numbers(numbers: Iterable[int]) -> str:
    """As in `1-4,7-7`."""
    runs = groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" for span in spans)


def among(text: str, numbers: Iterable[int]) -> set[int]:
    """Those of the numbers that a text from `write_numbers` covers."""
    spans = [range(int(a), int(b) + 1) for a, b in re.findall(r"([0-9]+)-([0-9]+)", text)]
    return {number for number in numbers if any(number in span for span in spans)}
