"""Versions, layers and diffs as text and as Markdown."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from modelyard.cli.output import cell, table
from modelyard.domain import display
from modelyard.domain.description import Layer
from modelyard.domain.diff import Diff
from modelyard.domain.versions import Verdict, Version

_MARKDOWN_ROWS = 200  # A job summary has a size limit.


def facts(verdict: Verdict) -> Iterator[str]:
    rows: list[tuple[str, object]] = [
        ("Format", verdict.format + ("" if verdict.inspected else " (not inspected)")),
        ("Parameters", cell(verdict.parameter_count, "parameters")),
        ("Size", display.size(verdict.size)),
    ]
    for kind, ports in (("Input", verdict.inputs), ("Output", verdict.outputs)):
        rows += [(kind, f"{port.name}: {display.typed(port)}") for port in ports or ()]
    if card := verdict.card:
        rows += [("Licence", card.license), ("Task", card.task), ("Base model", card.base_models)]
    rows.append(("Fingerprint", verdict.fingerprint))
    if isinstance(verdict, Version):
        source = verdict.source and [
            verdict.source.repository,
            verdict.source.commit,
            verdict.source.run,
        ]
        made = (
            verdict.derivation
            and f"{verdict.derivation.method} of version {verdict.derivation.parent}"
        )
        rows[:0] = [
            ("Version", f"{verdict.model}@{verdict.number}"),
            ("Label", verdict.label),
            ("Aliases", verdict.aliases),
        ]
        rows += [
            ("Pushed", f"{cell(verdict.created_at)} by {verdict.created_by}"),
            ("Made by", made),
        ]
        rows += [
            ("Tags", verdict.tags),
            ("Metrics", verdict.metrics),
            ("Source", list(filter(None, source or ()))),
        ]
    rows += [("Runs code", name) for name in verdict.code or ()]
    rows += [("Warning", warning) for warning in verdict.warnings]
    return (f"{name:<12} {cell(value)}" for name, value in rows if value)


def layer_table(layers: Iterable[Layer], internal: bool) -> list[str]:
    rows = (
        ["  " * depth + name, layer.type, display.shape(layer.output_shape), layer.parameter_count]
        for depth, name, layer in display.tree(layers, internal=internal)
    )
    return table(["layer", "type", "output shape", "parameters"], rows)


def diff_lines(diff: Diff) -> list[str]:
    rows = list(display.changes(diff))
    return [
        f"{diff.before} → {diff.after}: {display.COMPATIBILITY[diff.compatible].lower()}",
        *(f"  {reason}" for reason in diff.reasons),
        *(["The model is the same."] if diff.same_model else []),
        *(["", *table(["what", "name", "change", "details"], rows)] if rows else []),
    ]


def markdown(version: Version | None, diff: Diff | None) -> str:
    lines = []
    if version:
        about = [
            version.format,
            display.size(version.size),
            f"{cell(version.parameter_count, 'parameters')} parameters",
        ]
        lines += [f"### {_code(f'{version.model}@{version.number}')}", "", ", ".join(about), ""]
        lines += [f"- Runs code: {_code(name)}" for name in version.code or ()]
        lines += [f"- Warning: {_code(warning)}" for warning in version.warnings]
    if diff:
        lines += [
            "",
            f"**{display.COMPATIBILITY[diff.compatible]}** against {_code(diff.before)}",
            "",
        ]
        lines += [f"- {_code(reason)}" for reason in diff.reasons]
        rows = list(display.changes(diff))
        lines += (
            ["", "| What | Name | Change | Details |", "|---|---|---|---|"]
            if rows
            else ["", "Nothing changed."]
        )
        for kind, name, change, details in islice(rows, _MARKDOWN_ROWS):
            cells = (_code(text).replace("|", "\\|") for text in (name, details))
            lines.append(f"| {kind} | {next(cells)} | {change} | {next(cells)} |")
        if rows[_MARKDOWN_ROWS:]:
            lines += ["", f"And {len(rows) - _MARKDOWN_ROWS} more."]
    return "\n".join([*lines, ""])


def _code(text: str) -> str:
    """In a code span, so that a name can be neither markup nor a link."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " * ("`" in text)
    return text and f"{fence}{padding}{' '.join(text.split())}{padding}{fence}"
