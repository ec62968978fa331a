"""The onnx package's checker and shape inference, which are C++ and so run with limits."""

from pathlib import Path
from typing import NamedTuple

from modelyard.formats.limited import Parser

_UNANSWERED = [b"it crashed or ran out of time", b"it crashed or ran out of time", b"", b""]
_parser = Parser("the ONNX checker", Path(__file__).with_name("checker_process.py"))

prepare = _parser.prepare


class Outcome(NamedTuple):
    error: str
    """The checker's, or empty."""
    complaint: str
    """That of strict shape inference, or empty."""
    graph: bytes
    """With the shapes that could be inferred."""


def check(model: bytes) -> Outcome:
    answers = _parser.ask(model, len(_UNANSWERED))
    error, complaint, graph, more = answers + _UNANSWERED[len(answers) :]
    return Outcome(_short(error), _short(complaint), graph + more)  # Protobuf merges them.


def _short(message: bytes) -> str:
    return " ".join(message[:600].decode(errors="replace").split())
