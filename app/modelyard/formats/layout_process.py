"""Cuts a client's files as the server will, as far as this installation can read them.

It can run as a process of its own, since one that touches a mapped file after it was cut short is
killed.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelyard.domain.description import OPAQUE
from modelyard.formats import File, Inspection, cutting, inspect, registry
from modelyard.packing import blocks


def lay_out(
    paths: dict[str, str], format: str | None, primary: str | None, mapped: Container[str]
) -> dict[str, Any]:
    """What was found, as JSON would hold it. Files that are not `mapped` are read whole."""
    files = [
        File.open(path, name) if name in mapped else File(name, memoryview(Path(path).read_bytes()))
        for name, path in paths.items()
    ]
    files = [replace(file, verified=True) for file in files]  # The server verifies checksums.
    objection = None
    try:
        found = [whole := inspect(files, format=format, primary=primary)]
    except Exception as error:  # Whatever stops these readers, the server's may be newer.
        objection = {"detail": str(error), **getattr(error, "facts", {})}
        found = _inspect_by_format(files)
        spans = [span for each in found for span in each.tensor_spans]
        whole = replace(inspect(files, format=OPAQUE), tensor_spans=spans)
    layout, models = cutting.plan(files, whole).layout, [each.description for each in found]
    tensors = ((each, model.placements[each.name]) for model in models for each in model.tensors)
    return {
        "chunks": layout.chunks,
        "files": layout.files,
        "blocks": {k: vars(block) for k, block in blocks.describe(layout.files, tensors).items()},
        "base_models": whole.card.base_models if whole.card else [],
        "objection": objection,
    }


def _inspect_by_format(files: list[File]) -> list[Inspection]:
    """Each format by itself, so that one unread file hides no other's tensors."""
    groups, found = defaultdict(list), []
    for file in files:
        groups[registry.recognise(file)].append(file)
    for reader, own in groups.items():
        if reader:
            with suppress(Exception):
                found.append(inspect(own))
    return found


def main() -> None:
    paths, format, primary = json.load(sys.stdin)
    json.dump(lay_out(paths, format, primary, paths), sys.stdout)
