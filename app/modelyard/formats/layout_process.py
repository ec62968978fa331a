"""Cuts a client's files as the server will, as far as this installation can read them.

For large files it runs as a process of its own, since one that touches a mapped file after it
was cut short is killed.
"""

import json
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelyard.domain.description import OPAQUE
from modelyard.formats import File, Inspection, cutting, inspect, registry


def lay_out(
    paths: dict[str, str], format: str | None, primary: str | None, *, mapped: bool
) -> dict[str, Any]:
    """The layout as JSON would hold it, and the readers' objection, if they have one."""
    files = [
        File.open(path, name) if mapped else File(name, memoryview(Path(path).read_bytes()))
        for name, path in paths.items()
    ]
    files = [replace(file, verified=True) for file in files]  # The server verifies checksums.
    objection = None
    try:
        inspection = inspect(files, format=format, primary=primary)
    except Exception as error:  # Whatever stops these readers, the server's may be newer.
        objection = {"detail": str(error), **getattr(error, "facts", {})}
        inspection = _inspect_by_format(files)
    layout = cutting.plan(files, inspection).layout
    return {"chunks": layout.chunks, "files": layout.files, "objection": objection}


def _inspect_by_format(files: list[File]) -> Inspection:
    """Finds the tensors of each format by itself, so that one unread file hides no others."""
    groups, spans = defaultdict(list), []
    for file in files:
        groups[registry.recognise(file)].append(file)
    for reader, own in groups.items():
        if reader:
            with suppress(Exception):
                spans += inspect(own).tensor_spans
    return replace(inspect(files, format=OPAQUE), tensor_spans=spans)


def main() -> None:
    json.dump(lay_out(*json.load(sys.stdin), mapped=True), sys.stdout)
