"""Reads JSON and YAML in bounded memory.

Parsed whole, a document takes up to 35 times its size, and the parser holds the GIL throughout. So
JSON is parsed a window at a time, and its long lists are handed to the caller item by item.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from modelyard.errors import InvalidModel
from modelyard.formats.base import MAX_STRUCTURE_BYTES, Data

MAX_VALUES = 1_000_000  # Held at once.
MAX_YAML_BYTES = 4 << 20
MAX_YAML_VALUES = 200_000

Path = tuple[str, ...]
"""The keys that lead to a value. `*` stands for any item of an array."""

Streams = Mapping[Path, Callable[[Any, Any], object]]
"""For the container at each path, what takes its keys or indexes and its values, one at a time.
That container is left empty."""

_WINDOW = 1 << 17
_MAX_STEPS = 5_000_000
_MAX_DEPTH = 12  # Of containers that are larger than a window.
_MAX_YAML_DEPTH = 50
_SPACE = re.compile(r"[ \t\n\r]*")
_LARGE = object()


def parse_json(data: Data, streams: Streams | None = None, *, unique: bool = False) -> Any:
    """As `json.loads`. With `unique`, an object that is kept may not repeat a key."""
    return _Parser(data, streams or {}, unique).document(keep=True)


def check_json(data: Data) -> None:
    """Keeps nothing, so it is not held to MAX_VALUES."""
    _Parser(data, {}, unique=False).document(keep=False)


class _Parser:
    def __init__(self, data: Data, streams: Streams, unique: bool) -> None:
        self._data, self._streams, self._unique = data, streams, unique
        self._passed = {path[:end] for path in streams for end in range(len(path))}
        self._decode = json.JSONDecoder(object_pairs_hook=_unique if unique else None).raw_decode
        self._utf8 = codecs.getincrementaldecoder("utf-8")()
        self._text = ""
        self._at = self._dropped = self._read = self._held = self._steps = 0
        self._guessed = 0  # After a wrong guess, members are taken one by one up to here.

    def document(self, keep: bool) -> Any:
        try:
            value = self._value((), keep)
            if self._next():
                raise self._error("Extra data")
        except json.JSONDecodeError as error:
            where = self._dropped + error.pos
            if self._ended and (error.pos >= len(self._text) or "Unterminated" in error.msg):
                raise InvalidModel("it is not valid JSON: it is cut short") from None
            cause = "A byte order mark" if self._text[:1] == "\ufeff" else error.msg
            raise InvalidModel(f"it is not valid JSON: {cause} at character {where:,}") from None
        except (ValueError, RecursionError) as error:
            raise InvalidModel(f"it is not valid JSON: {error}") from None
        return value

    @property
    def _ended(self) -> bool:
        return self._read >= len(self._data)

    def _error(self, cause: str) -> json.JSONDecodeError:
        return json.JSONDecodeError(cause, self._text, self._at)

    def _extend(self, size: int) -> None:
        more = self._data[self._read : self._read + size]
        self._read += size
        self._text = self._text[self._at :] + self._utf8.decode(more, self._ended)
        self._dropped, self._at = self._dropped + self._at, 0

    def _next(self) -> str:
        """The next character that is no space, or nothing at the end."""
        while True:
            if len(self._text) - self._at < _WINDOW and not self._ended:
                self._extend(2 * _WINDOW)
            found = self._text[self._at : self._at + 1]
            if not found or found not in " \t\n\r":
                return found
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]

    def _take(self, allowed: str) -> str:
        found = self._next()
        if not found or found not in allowed:
            raise self._error(f"Expecting {' or '.join(map(repr, allowed))}")
        self._at += 1
        return found

    def _value(self, path: Path, keep: bool) -> Any:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise InvalidModel(f"it has over {_MAX_STEPS:,} values", over_limit=True)
        first = self._next()
        if first not in ("[", "{"):
            return self._scalar()
        found = _LARGE if path in self._passed or path in self._streams else self._small(keep)
        return self._container(path, keep) if found is _LARGE else found

    def _scalar(self) -> Any:
        while True:
            try:
                value, self._at = self._decode(self._text, self._at)
            except json.JSONDecodeError:
                if self._ended or self._text[self._at] != '"':
                    raise
                if len(self._text) - self._at > MAX_STRUCTURE_BYTES:
                    raise InvalidModel("it has too long a string", over_limit=True) from None
                self._extend(len(self._text))  # A string may be longer than the window.
            else:
                return value

    def _small(self, keep: bool) -> Any:
        text, start = self._text, self._at
        widened = len(text) - start > 4 * _WINDOW  # By a long string.
        if widened:
            text, start = text[start : start + _WINDOW], 0
            self._steps += 10
        try:
            value, end = self._decode(text, start)
        except json.JSONDecodeError:
            if self._ended and not widened:
                raise
            return _LARGE  # Or invalid, which the walk through it finds again.
        self._at += end - start
        self._count(text, start, end, keep)
        return value

    def _container(self, path: Path, keep: bool) -> Any:
        if len(path) > _MAX_DEPTH:
            raise InvalidModel("it is nested too deeply", over_limit=True)
        is_array = self._take("[{") == "["
        members = self._members(path, keep, "[]" if is_array else "{}")
        if take := self._streams.get(path):
            held = self._held
            for key, value in members:
                take(key, value)
                self._held = held
        elif not keep:
            for _ in members:
                pass
        elif is_array:
            return [value for _, value in members]
        else:
            return _unique(list(members)) if self._unique else dict(members)
        return [] if is_array else {}

    def _members(self, path: Path, keep: bool, ends: str) -> Iterator[tuple[Any, Any]]:
        """Of an object, or of an array with its indexes. `ends` are its two brackets."""
        count, more = 0, self._next() != ends[1] or not self._take(ends[1])
        while more:
            key: Any = count
            if ends == "{}":
                if self._next() != '"':
                    raise self._error("Expecting a name in double quotes")
                key = self._scalar()
                self._take(":")
            self._hold(keep)
            value = self._value((*path, key if ends == "{}" else "*"), keep)
            last = self._text[self._at - 1]
            yield key, value
            count, more = count + 1, self._take("," + ends[1]) == ","
            if more and path not in self._passed and (run := self._run(ends, last, keep)):
                yield from run.items() if ends == "{}" else enumerate(run, count)
                count, more = count + len(run), self._take("," + ends[1]) == ","

    def _run(self, ends: str, last: str, keep: bool) -> Any:
        """A window of members in one call, on the guess that they end as the last one did."""
        if self._dropped + self._at < self._guessed:
            return None
        self._next()
        start, separator = self._at, last + "," if last in ']}"' else ","
        self._guessed = self._dropped + start + _WINDOW
        stop = self._text.rfind(separator, start, start + _WINDOW) + len(separator) - 1
        try:
            run, end = self._decode(ends[0] + self._text[start : max(start, stop)] + ends[1])
        except json.JSONDecodeError:
            return None
        if run:
            self._at, self._guessed = start + end - 2, 0
            self._count(self._text, start, self._at, keep)
        return run

    def _count(self, text: str, start: int, end: int, keep: bool) -> None:
        """Counting marks spares a walk through the values, and can only err upwards."""
        if keep:
            self._hold(sum(text.count(mark, start, end) for mark in ",[{"))

    def _hold(self, count: int) -> None:
        self._held += count
        if self._held > MAX_VALUES:
            raise InvalidModel(f"it has over {MAX_VALUES:,} values", over_limit=True)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InvalidModel(f"it has {key[:200]!r} twice")
        found[key] = value
    return found


def parse_yaml(data: Data) -> Any:
    """Every scalar is a string, as written. Tags are ignored."""
    import yaml

    if len(data) > MAX_YAML_BYTES:
        raise InvalidModel(f"it has over {MAX_YAML_BYTES >> 20} MiB")
    text = bytes(data)
    loader = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
    try:
        _check_yaml_size(yaml.parse(text, loader))
        return yaml.load(text, loader)
    except yaml.YAMLError as error:
        raise InvalidModel(f"it is not valid YAML: {' '.join(str(error).split())[:300]}") from None


def _check_yaml_size(events: Iterable[Any]) -> None:
    """Building the values recurses in C, and whoever walks them meets each alias as a copy."""
    import yaml

    size, entered, anchors = 0.0, list[tuple[str | None, float]](), dict[str | None, float]()
    for event in events:
        if isinstance(event, yaml.AliasEvent):
            size += anchors.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = 1 + len(event.value) / 100
            size += anchors[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            entered.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = entered.pop()
            anchors[anchor] = size - start
        if len(entered) > _MAX_YAML_DEPTH:
            raise InvalidModel("it is nested too deeply")
        if size > MAX_YAML_VALUES:
            raise InvalidModel(f"it has over {MAX_YAML_VALUES:,} values")
