"""Wording that the command line and the pages share."""

import json
import sys
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

from modelyard.domain.description import ROOT, Layer, Port, Tensor, show_shape
from modelyard.domain.diff import Diff
from modelyard.domain.gates import Rules

COMPATIBILITY = {True: "Compatible", False: "Breaks callers", None: "Compatibility unknown"}


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def shape(found: Any) -> str:
    """Also that of a layer with several outputs."""
    if found is None:
        return "?"
    nested = any(isinstance(each, list) for each in found)
    return f"({', '.join(map(shape, found))})" if nested else show_shape(found)


def typed(value: Port | Tensor | None) -> str:
    return f"{value.dtype or '?'} {shape(value.shape)}" if value else ""


def value(found: Any, longest: int = 120) -> str:
    text = found if isinstance(found, str) else json.dumps(found, ensure_ascii=False)
    return text if len(text) <= longest else f"{text[: longest - 1]}…"


def contrast(before: Any, after: Any, longest: int = 120) -> tuple[str, str]:
    """Two values, cut so that the first place where they differ shows."""
    a, b = (value(each, sys.maxsize) for each in (before, after))
    start = next((n for n, (x, y) in enumerate(zip_longest(a, b)) if x != y), 0) - longest // 4
    if start > 0 and max(len(a), len(b)) > longest:
        a, b = f"…{a[start:]}", f"…{b[start:]}"
    return value(a, longest), value(b, longest)


def rules(found: Rules) -> list[str]:
    flags = [
        name for name in ("protected", "compatible", "finite", "inspected") if getattr(found, name)
    ]
    flags += ["no code"] * found.no_code + [f"license {each}" for each in found.licenses]
    said = [*flags, *(f"tag {tag}" for tag in found.tags), *metric_rules(found)]
    return said + [f"approvals: {found.approvals}"] * bool(found.approvals)


def metric_rules(found: Rules) -> Iterator[str]:
    """As `parse_metric_rule` reads them."""
    for rule in found.metrics:
        ends = ((">=", rule.min), ("<=", rule.max))
        bounds = [f"{sign}{at}" for sign, at in ends if at is not None]
        if rule.no_worse:
            sign, way = (">=", -1) if rule.no_worse == "higher_is_better" else ("<=", 1)
            bounds.append(
                f"{sign}current" + (f"{way * rule.tolerance:+}" if rule.tolerance else "")
            )
        yield from (rule.name + bound for bound in bounds or [""])


def changes(diff: Diff) -> Iterator[tuple[str, str, str, str]]:
    """Each change as: what kind of thing, its name, what happened to it, and the particulars."""

    def arrow(before: str, after: str) -> str:
        return " → ".join(dict.fromkeys(filter(None, (before, after))))

    for kind, ports in (("input", diff.inputs), ("output", diff.outputs)):
        for port in ports:
            yield kind, port.name, port.change, arrow(typed(port.before), typed(port.after))
    for layer in diff.layers:
        details = [f"{a.name}: {' → '.join(contrast(a.before, a.after))}" for a in layer.attributes]
        name = "(model)" if layer.path == ROOT else layer.path
        yield "layer", name, layer.change, "; ".join(details) or layer.type
    for tensor in diff.tensors:
        moved = tensor.movement and tensor.movement.relative_change
        detail = arrow(typed(tensor.before), typed(tensor.after))
        if tensor.layer not in (None, ROOT) and not tensor.name.startswith(f"{tensor.layer}."):
            detail += f", in {tensor.layer}"
        yield (
            "tensor",
            tensor.name,
            tensor.change,
            detail + (f", moved {moved:.2%}" if moved else ""),
        )
    for file in diff.files:
        yield "file", file.name, file.change, ""
    for kind, found in (
        ("property", diff.properties),
        ("metric", diff.metrics),
        ("tag", diff.tags),
    ):
        for each in found:
            was, now = ("" if side is None else side for side in (each.before, each.after))
            yield kind, each.name, each.change, arrow(*contrast(was, now))


def tree(layers: Iterable[Layer], *, internal: bool = False) -> list[tuple[int, str, Layer]]:
    """Each layer with its depth, and its name within its parent."""
    depths: dict[str | None, int] = {}
    rows = []
    for layer in layers:
        shown = internal or not layer.internal
        name = "(model)" if layer.path == ROOT else layer.path
        if layer.parent in depths:
            name = name.removeprefix(f"{layer.parent}/").removeprefix(f"{layer.parent}.")
        depths[layer.path] = depths.get(layer.parent, -1) + shown
        if shown:
            rows.append((max(depths[layer.path], 0), name, layer))
    return rows
