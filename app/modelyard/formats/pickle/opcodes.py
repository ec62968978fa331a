"""Walks a pickle's opcodes, and builds an inert picture of what loading it would build.

Numbers, short strings, lists and tuples stand for themselves. They can be nested without end, or
contain themselves, so they must never be hashed, compared or printed whole.
"""

import codecs
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from modelyard.errors import InvalidModel

MAX_OPCODES = 25_000_000
MAX_OBJECTS = 5_000_000
MAX_IMPORTS = 10_000
_MAX_TEXT = 1000


@dataclass(frozen=True, slots=True)
class Global:
    """A class or function, by the name that it would be imported under."""

    name: str


@dataclass(frozen=True, slots=True)
class Blob:
    """Bytes, or a long text, left where it is."""

    start: int
    end: int


@dataclass(slots=True, eq=False, repr=False)
class Object:
    """What a call would return, and what would then be put into it."""

    maker: str
    """The class or function that is called. Empty if that is itself the result of a call."""
    args: tuple[Any, ...] = ()
    state: Any = None
    items: list[Any] | None = None
    pairs: list[Any] | None = None
    """Keys and values in turn."""


DICT = "builtins.dict"

_NUMBERS = {
    ord(op): struct.Struct(form) for op, form in zip("KMJG", ("B", "<H", "<i", ">d"), strict=True)
}
_U8, _U32, _U64 = map(struct.Struct, ("B", "<I", "<Q"))
_SIZED = {
    0x8C: (_U8, "utf-8"),
    ord("X"): (_U32, "utf-8"),
    0x8D: (_U64, "utf-8"),
    ord("U"): (_U8, "latin-1"),
    ord("T"): (_U32, "latin-1"),  # Python 2's text or bytes.
    ord("C"): (_U8, ""),
    ord("B"): (_U32, ""),
    0x8E: (_U64, ""),
    0x96: (_U64, ""),
    0x8A: (_U8, "int"),
    0x8B: (_U32, "int"),
}
_CONSTANTS = {ord("N"): None, 0x88: True, 0x89: False, ord(")"): ()}
_MEMOIZE, _FRAME, _BUILD = 0x94, 0x95, ord("b")
_PUT = {ord("q"): _U8, ord("r"): _U32}
_GET = {ord("h"): _U8, ord("j"): _U32}
_EXTENSIONS = {0x82: 1, 0x83: 2, 0x84: 4}
_NEWLINE = re.compile(rb"\n")
_RENAMED = {"__builtin__": "builtins", "copy_reg": "copyreg"}  # As Python 3 reads Python 2's.


class _Memo:
    """Picklers number their entries in turn, and a list holds those in a tenth of the memory."""

    def __init__(self) -> None:
        self.first: list[Any] = []
        self.others: dict[int, Any] = {}

    def put(self, index: int, value: Any) -> None:
        if 0 <= index < len(self.first):
            self.first[index] = value
        elif index == len(self.first) and not self.others:
            self.first.append(value)
        elif len(self.others) < MAX_OBJECTS:
            self.others[index] = value
        else:
            raise InvalidModel(f"its pickle has over {MAX_OBJECTS:,} objects")

    def get(self, index: int) -> Any:
        return self.first[index] if 0 <= index < len(self.first) else self.others[index]


class Walker:
    """Reads pickles in turn from one run of bytes. The limits are for all of them together."""

    def __init__(self, data: memoryview, opcodes: int | None = None) -> None:
        self.data, self.position = data, 0
        self.imports: set[str] = set()
        self.persistent: Callable[[Any], Any] = lambda key: Object("", (key,))
        """Gives what stands for an object that is stored outside the pickle."""
        self.built: Callable[[Object], Any] = lambda made: made
        """Is shown each object once it has its state. It may read on, and give another."""
        self.is_misframed = False
        """If so, Python may find other opcodes than those that were walked."""
        self.has_called = False
        """Whether loading would have called something that it imported."""
        self._opcodes, self._objects = opcodes or MAX_OPCODES, MAX_OBJECTS

    @property
    def is_spent(self) -> bool:
        return self._opcodes <= 0

    def over(self, data: memoryview) -> "Walker":
        self.data, self.position = data, 0
        return self

    def take(self, size: int) -> Blob:
        start, self.position = self.position, self.position + size
        if self.position > len(self.data):
            raise self._truncated()
        return Blob(start, self.position)

    def load(self) -> Any:
        try:
            return self._run()
        except (IndexError, KeyError, TypeError, ValueError, struct.error):
            if self.position >= len(self.data):
                raise self._truncated() from None
            raise InvalidModel(
                f"it is damaged: its pickle makes no sense near byte {self.position:,}"
            ) from None

    def _check_frame(self, fits: bool) -> None:
        """Python reads a frame ahead, and may drop the rest of one that an opcode runs out of."""
        if not fits:
            self.is_misframed = True
            raise InvalidModel("it is damaged: its pickle does not keep to its frames")

    def _truncated(self) -> InvalidModel:
        return InvalidModel(f"it is truncated: its pickle goes on past {len(self.data):,} bytes")

    def _run(self) -> Any:
        """The opcodes that make up most of a large pickle are handled here, without a call."""
        data, at, end = self.data, self.position, len(self.data)
        stack: list[Any] = []
        marks: list[list[Any]] = []
        memo, unframed = _Memo(), end + 1
        frame_end = unframed
        try:
            while self._opcodes > 0:
                if at >= frame_end:
                    self._check_frame(at == frame_end)
                    frame_end = unframed
                self._opcodes -= 1
                op = data[at]
                at += 1
                if op == _MEMOIZE:
                    memo.put(len(memo.first) + len(memo.others), stack[-1])
                elif form := _NUMBERS.get(op):
                    at += form.size
                    stack += form.unpack_from(data, at - form.size)
                elif form := _PUT.get(op):
                    at += form.size
                    memo.put(form.unpack_from(data, at - form.size)[0], stack[-1])
                elif form := _GET.get(op):
                    at += form.size
                    stack.append(memo.get(form.unpack_from(data, at - form.size)[0]))
                elif sized := _SIZED.get(op):
                    form, kind = sized
                    start = at = at + form.size
                    at += form.unpack_from(data, at - form.size)[0]
                    if at > end:
                        raise self._truncated()
                    if not kind or at - start > _MAX_TEXT:
                        stack.append(Blob(start, at))
                    elif kind == "int":
                        stack.append(int.from_bytes(data[start:at], "little", signed=True))
                    else:
                        stack.append(str(data[start:at], kind, "surrogatepass"))
                elif op in _CONSTANTS:
                    stack.append(_CONSTANTS[op])
                elif op == 0x2E:  # STOP
                    self._check_frame(frame_end in (at, unframed))
                    return stack.pop()
                elif op == _FRAME:
                    self._check_frame(frame_end == unframed)
                    at += _U64.size
                    frame_end = at + _U64.unpack_from(data, at - _U64.size)[0]
                    if frame_end > end:
                        raise self._truncated()
                else:
                    self.position = at
                    try:
                        stack = self._step(chr(op), stack, marks, memo)
                        if op == _BUILD and self.position > at:  # joblib's arrays follow a frame.
                            self._check_frame(frame_end in (at, unframed))
                            frame_end = unframed
                    finally:
                        at = self.position
        finally:
            self.position = at
        raise InvalidModel(f"its pickle has over {MAX_OPCODES:,} opcodes")

    def _step(self, op: str, stack: list[Any], marks: list[list[Any]], memo: _Memo) -> list[Any]:
        """Returns the stack, which is a new one after a mark. The names are `pickletools`'."""
        if op in "(]}\x8f\x85\x86\x87R\x81\x92Q":
            self._objects -= 1
            if self._objects < 0:
                raise InvalidModel(f"its pickle has over {MAX_OBJECTS:,} objects")
        if op in "tldeuio1\x90\x91":  # These take all that is above the last mark.
            above, stack = stack, marks.pop()
            self._collect(op, stack, above)
            return stack
        match op:
            case "(":  # MARK
                marks.append(stack)
                return []
            case "\x85" | "\x86" | "\x87":  # TUPLE1 to TUPLE3
                stack.append(tuple([stack.pop() for _ in range(ord(op) - 0x84)][::-1]))
            case "R" | "\x81":  # REDUCE, NEWOBJ
                args = stack.pop()
                stack[-1] = self._call(stack[-1], args)
            case "\x92":  # NEWOBJ_EX
                named, args = stack.pop(), stack.pop()
                stack[-1] = self._call(stack[-1], (args, named))
            case "]" | "\x8f":  # EMPTY_LIST, EMPTY_SET
                stack.append([])
            case "}":  # EMPTY_DICT
                stack.append(Object(DICT))
            case "a":  # APPEND
                self._collect("e", stack, [stack.pop()])
            case "s":  # SETITEM
                self._collect("u", stack, [stack.pop(-2), stack.pop()])
            case "b":  # BUILD
                state, target = stack.pop(), stack[-1]
                if isinstance(target, Object):
                    target.state = state
                    stack[-1] = self.built(target)
                elif isinstance(target, Global):  # It would change the class itself.
                    self._import(target.name, "__setstate__")
            case "c":  # GLOBAL
                stack.append(self._import(self._line().decode(), self._line().decode()))
            case "\x93":  # STACK_GLOBAL
                stack.append(self._import(stack.pop(-2), stack.pop()))
            case "\x82" | "\x83" | "\x84":  # EXT1 to EXT4
                self.take(_EXTENSIONS[ord(op)])
                stack.append(self._import("copyreg", "extension"))
            case "Q":  # BINPERSID
                stack[-1] = self.persistent(stack[-1])
            case "P":  # PERSID
                stack.append(self.persistent(self._line().decode()))
            case "\x80":  # PROTO
                if self.data[self.take(1).start] > 5:
                    raise ValueError
            case "0":  # POP
                if not stack:
                    return marks.pop()
                stack.pop()
            case "2":  # DUP
                stack.append(stack[-1])
            case "\x98":  # READONLY_BUFFER
                pass
            case "p":  # PUT
                memo.put(self._index() % 2**32, stack[-1])
            case "g":  # GET
                stack.append(memo.get(self._index()))
            case "I" | "L" | "F" | "S" | "V":
                stack.append(self._text_value(op))
            case _:
                self.position -= 1
                raise ValueError
        return stack

    def _collect(self, op: str, stack: list[Any], above: list[Any]) -> None:
        if op in "du" and len(above) % 2:
            raise ValueError
        match op:
            case "t":  # TUPLE
                stack.append(tuple(above))
            case "l" | "\x91":  # LIST, FROZENSET
                stack.append(above)
            case "d":  # DICT
                stack.append(Object(DICT, pairs=above))
            case "i":  # INST
                maker = self._import(self._line().decode(), self._line().decode())
                stack.append(self._call(maker, tuple(above)))
            case "o":  # OBJ
                stack.append(self._call(above[0], tuple(above[1:])))
            case "e" | "\x90" | "u":  # APPENDS, ADDITEMS, SETITEMS
                target, part = stack[-1], "pairs" if op == "u" else "items"
                if isinstance(target, list):
                    target += above
                elif isinstance(target, Global):
                    self._import(target.name, "__setitem__")
                elif not isinstance(target, Object):
                    if above:  # Python lets nothing be added to anything.
                        raise TypeError
                elif (present := getattr(target, part)) is None:
                    setattr(target, part, above)
                else:
                    present += above

    def _import(self, module: Any, name: Any) -> Global:
        if not (isinstance(module, str) and isinstance(name, str)):
            raise TypeError
        found = f"{_RENAMED.get(module, module)}.{name}"
        self.imports.add(found)
        if len(self.imports) > MAX_IMPORTS:
            raise InvalidModel(f"its pickle imports over {MAX_IMPORTS:,} names")
        return Global(found)

    def _skip_line(self) -> Blob:
        found = _NEWLINE.search(self.data, self.position)
        if found is None:
            raise self._truncated()
        start, self.position = self.position, found.end()
        return Blob(start, found.start())

    def _line(self) -> bytes:
        line = self._skip_line()
        if line.end - line.start > _MAX_TEXT:
            raise ValueError
        return bytes(self.data[line.start : line.end])

    def _index(self) -> int:
        line = self._skip_line()
        return int(self.data[line.start : line.end])

    def _text_value(self, op: str) -> Any:
        blob = self._skip_line()
        if blob.end - blob.start > _MAX_TEXT:
            return blob
        line = bytes(self.data[blob.start : blob.end])
        if op == "V":
            return line.decode("raw-unicode-escape")
        if op == "S":
            return codecs.escape_decode(line[1:-1])[0].decode("latin-1")
        if op == "F":
            return float(line)
        if line in (b"00", b"01"):
            return line == b"01"
        line = line.removesuffix(b"L")
        return int(line) if line.isdigit() else int(line, 0)

    def _call(self, maker: Any, args: Any) -> Object:
        args = args if isinstance(args, tuple) else (args,)
        if not isinstance(maker, Global):
            return Object("", args, items=[maker])
        self.has_called = True
        if maker.name == "copyreg._reconstructor" and args and isinstance(args[0], Global):
            return Object(args[0].name, args[2:3])  # How protocols 0 and 1 make an instance.
        return Object(maker.name, args)
