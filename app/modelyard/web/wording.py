"""How the pages write numbers, times and events."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from markupsafe import Markup

from modelyard.domain import display
from modelyard.domain.description import Port, Tensor
from modelyard.web import markdown

_NOTHING = "–"
_SUMMARY_LENGTH = 200


def whole(count: int | None) -> str:
    return _NOTHING if count is None else f"{count:,}"


def number(value: float | None) -> str:
    """To five digits, but never fewer than its whole part has."""
    if value is None:
        return _NOTHING
    return f"{value:,.0f}" if 9999.95 <= abs(value) < 1e15 else f"{value:,.5g}"


def rounded(count: float) -> str:
    """Such as 22.7M."""
    for unit in ("", "K", "M", "B"):
        if count < 999.5:
            return f"{count:.3g}{unit}"
        count /= 1000
    return f"{count:,.1f}T"


def percent(share: float) -> str:
    return f"{share:,.1%}" if share >= 0.01 else f"{100 * share:.2g}%"


def shape(found: Sequence[Any] | None) -> str:
    """Such as [batch, ?, 384]. A layer with several outputs has a list of these."""
    if found is None:
        return "unknown"
    sizes = (shape(n) if isinstance(n, list) else "?" if n is None else str(n) for n in found)
    return f"[{', '.join(sizes)}]"


def typed(value: Port | Tensor | None) -> str:
    if value is None:
        return ""
    sizes = ", shape unknown" if value.shape is None else shape(value.shape)
    return f"{value.dtype or '?'}{sizes}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def time(moment: datetime | None) -> Markup:
    """A script puts it in the reader's own zone."""
    tag = Markup('<time datetime="{}">{:%F %H:%M} UTC</time>')
    return tag.format(moment.isoformat(timespec="seconds"), moment) if moment else Markup(_NOTHING)


def sentence(text: str) -> str:
    """An error's detail is a clause, and may start with a name, which keeps its case."""
    text = re.sub(r"^[a-z]+(?= )", lambda word: word[0].capitalize(), text)
    return text if text.endswith((".", "?")) else f"{text}."


def summary(description: str) -> str:
    """Its first paragraph, in plain words."""
    paragraphs = re.split(r"\n\s*\n", description[: 5 * _SUMMARY_LENGTH].strip())
    first = next((each for each in paragraphs if not each.startswith("#")), paragraphs[0])
    return display.value(markdown.words(first), _SUMMARY_LENGTH)


class Detail(NamedTuple):
    name: str
    after: str
    before: str | None = None
    """Only of something that the event changed."""


def details(data: dict[str, Any]) -> Iterator[Detail]:
    """An event's data. A change is a pair under a name, or has its old values in `before`."""
    if isinstance(before := data.get("before"), dict):
        after = data.get("rules", {key: data.get(key) for key in before})
        yield from details({k: v for k, v in data.items() if k not in ("before", "rules", *before)})
        yield from _changes("", before, after)
        return
    for key, value in data.items():
        if isinstance(value, dict) and value.keys() == {"before", "after"}:
            yield from _changes(key, value["before"], value["after"])
        elif key == "overridden" and value:
            yield Detail(key, "; ".join(f"{each['rule']}: {each['detail']}" for each in value))
        elif key == "previous" and value:
            yield Detail("from", f"@{value}")
        elif isinstance(value, dict):
            yield from details(value)
        elif value is not False and value not in (None, "", []):
            yield Detail(key.replace("_", " "), _shown(value))


def _changes(name: str, before: Any, after: Any) -> Iterator[Detail]:
    if all(isinstance(side, dict | None) for side in (before, after)):
        old, new = before or {}, after or {}
        for key in old | new:
            yield from _changes(f"{name} {key}".strip(), old.get(key), new.get(key))
    elif before != after and (before or after or None not in (before, after)):
        yield Detail(name, _shown(after), _shown(before))


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = ", ".join(value)
    return "none" if value in (None, "") else display.value(value, 400)
