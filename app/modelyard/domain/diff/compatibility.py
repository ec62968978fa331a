"""Whether the callers of one version can call another."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from modelyard.domain.description import BY_POSITION, FIXED_BATCH, Dimension, Port, show_shape
from modelyard.domain.diff.changes import Snapshot
from modelyard.domain.diff.properties import properties

Pair = tuple[Port | None, Port | None]


class _Finding(NamedTuple):
    breaks: bool  # Otherwise it is not known.
    reason: str


def pair_ports(old: list[Port] | None, new: list[Port] | None, by_name: bool) -> list[Pair]:
    if not by_name:
        return list(zip_longest(old or (), new or ()))
    before, after = ({port.name: port for port in ports or ()} for ports in (old, new))
    return [(before.get(name), after.get(name)) for name in before | after]


def judge(old: Snapshot, new: Snapshot) -> tuple[bool | None, list[str]]:
    findings = [*_meaning(old, new), *_side(old, new, "input"), *_side(old, new, "output")]
    known = all(each.verdict.inputs is not None for each in (old, new))
    if known and old.verdict.format != new.verdict.format and _loader(old) != _loader(new):
        return False, [f"the format changed from {old.verdict.format} to {new.verdict.format}"]
    if breaking := [finding.reason for finding in findings if finding.breaks]:
        return False, breaking
    return (None if findings else True), [finding.reason for finding in findings]


def _loader(snapshot: Snapshot) -> str:
    """MLflow and transformers hide from their callers in which format the weights are."""
    verdict = snapshot.verdict
    if "python_function" in verdict.details.get("flavors", ()):
        return "mlflow"
    by_task = verdict.details.get("library") == "transformers" and verdict.format != "onnx"
    return "transformers" if by_task else verdict.format


def _meaning(old: Snapshot, new: Snapshot) -> Iterator[_Finding]:
    """The same numbers mean something else under another task, or other labels."""
    before, after = properties(old.verdict), properties(new.verdict)
    for name, was in before.items():
        now, kind = after.get(name, was), name.rpartition("/")[2]
        if now != was and kind == "task":
            yield _Finding(True, f"the {name} changed from {was} to {now}")
        elif now != was and kind == "labels":
            pairs = enumerate(zip_longest(was, now))
            at, (a, b) = next((at, pair) for at, pair in pairs if pair[0] != pair[1])
            a, b = ("nothing" if each is None else repr(each) for each in (a, b))
            yield _Finding(True, f"the {name} changed: number {at} was {a}, and is {b}")


def _side(old: Snapshot, new: Snapshot, kind: str) -> Iterator[_Finding]:
    before, after = (getattr(each.verdict, f"{kind}s") for each in (old, new))
    if before is None or after is None:
        yield _Finding(
            False, f"the {kind}s of {(old if before is None else new).name} are not known"
        )
        return
    declared = old.verdict.declared and new.verdict.declared
    names = [[port.name for port in ports] for ports in (before, after)]
    positional = not declared or (new.verdict.details.get(BY_POSITION) and kind == "input")
    if positional and names[0] != names[1] and sorted(names[0]) == sorted(names[1]):
        yield _Finding(True, f"the order of the {kind}s changed to {', '.join(names[1])}")
    if declared and kind == "input":
        yield from _new_ties(before, after)
    opened = _opened(old.verdict.inputs, new.verdict.inputs) if declared else {}
    for a, b in pair_ports(before, after, declared):
        if a and b:
            if kind == "output" and opened and _comes_to(b, a, opened):
                b = replace(b, shape=a.shape)
            batched = not declared and _has_batch(old, a) and _has_batch(new, b)
            yield from _port(a, b, kind, declared, batched)
        elif a:
            yield _Finding(True, f"{kind} {a.name!r} is gone")
        elif b and kind == "input" and not (b.dtype or "").startswith("optional"):
            yield _Finding(True, f"input {b.name!r} was added")
        elif b and len(before) == 1 and not declared:
            yield _Finding(True, f"output {b.name!r} was added, so the result is now a table")


def _opened(before: list[Port] | None, after: list[Port] | None) -> dict[str | None, int]:
    """The size that callers give for each input symbol that was fixed. None is for the batch."""
    sizes: dict[str | None, int] = {}
    for a, b in pair_ports(before, after, by_name=True):
        shapes = (a.shape or (), b.shape or ()) if a and b else ((), ())
        for axis, (was, now) in enumerate(zip(*shapes, strict=False)):
            if isinstance(was, int) and isinstance(now, str):
                sizes[now] = was
            if isinstance(was, int) and not isinstance(now, int) and axis == 0:
                sizes[None] = was
    return sizes


def _comes_to(port: Port, earlier: Port, opened: dict[str | None, int]) -> bool:
    """Whether an output keeps its earlier shape, as long as the inputs keep theirs."""
    if port.shape is None or earlier.shape is None or len(port.shape) != len(earlier.shape):
        return False
    for axis, (was, now) in enumerate(zip(earlier.shape, port.shape, strict=True)):
        if isinstance(now, str) and now in opened:
            now = opened[now]
        elif axis == 0 and not isinstance(now, int):  # Exporters often give it another symbol.
            now = opened.get(None)
        if isinstance(was, int) and now != was:
            return False
    return True


def _has_batch(snapshot: Snapshot, port: Port) -> bool:
    """An inferred shape starts with the batch size of whatever input_shape was given."""
    verdict = snapshot.verdict
    batches = [each.shape[0] for each in verdict.inputs or () if each.shape and each.shape[1:]]
    return bool(port.shape and port.shape[0] in (None, *batches)) and not verdict.details.get(
        FIXED_BATCH
    )


def _new_ties(before: list[Port], after: list[Port]) -> Iterator[_Finding]:
    """Dimensions that share a symbol must be equal, which callers were free to ignore before."""
    earlier = {port.name: port.shape or [] for port in before}
    tied: dict[str, list[Dimension]] = {}
    for port in after:
        for was, size in zip(earlier.get(port.name, ()), port.shape or (), strict=False):
            if isinstance(size, str):
                tied.setdefault(size, []).append(was)
    for symbol, sizes in tied.items():
        if sizes[1:] and (len(set(sizes)) > 1 or None in sizes):
            yield _Finding(True, f"input dimensions that were independent are now all {symbol!r}")


def _port(a: Port, b: Port, kind: str, declared: bool, batched: bool) -> Iterator[_Finding]:
    port = f"{kind} {b.name!r}"
    if a.dtype is None or b.dtype is None:
        yield _Finding(False, f"the dtype of {port} is not known")
    elif a.dtype != b.dtype and not _is_looser(a.dtype, b.dtype, kind):
        yield _Finding(True, f"{port} changed from {a.dtype} to {b.dtype}")
    if a.shape is None or b.shape is None:
        if "<" not in (b.dtype or ""):  # Sequences and maps have no shape.
            yield _Finding(False, f"the shape of {port} is not known")
        return
    change = f"{port} changed from {show_shape(a.shape)} to {show_shape(b.shape)}"
    if len(a.shape) != len(b.shape):
        yield _Finding(True, change)
        return
    given, taken = (a.shape, b.shape) if kind == "input" else (b.shape, a.shape)
    verdicts = [_fits(*pair, declared) for pair in zip(given, taken, strict=True)][batched:]
    if False in verdicts:
        yield _Finding(True, change)
    elif None in verdicts:
        yield _Finding(False, f"{change}, and the open dimensions are not known")


def _is_looser(was: str, now: str, kind: str) -> bool:
    """An input may become optional, and an optional output may become certain."""
    return now == f"optional<{was}>" if kind == "input" else was == f"optional<{now}>"


def _fits(given: Dimension, taken: Dimension, declared: bool) -> bool | None:
    fixed = [size for size in (given, taken) if isinstance(size, int)]
    if len(fixed) != 1:
        return len(set(fixed)) <= 1
    return isinstance(given, int) if declared else None
