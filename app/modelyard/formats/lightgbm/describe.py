"""A model is lines of `key=value`: a header, a block for each tree, and then its settings."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelyard.domain.description import Description
from modelyard.errors import InvalidModel
from modelyard.formats import trees
from modelyard.formats.base import File, blaming
from modelyard.formats.documents import MAX_VALUES, check_json
from modelyard.formats.naming import printable

MAX_BLOCK_BYTES = 32 << 20
MAX_LEAVES = 131_072  # LightGBM's own limit.

_BOUNDARY = re.compile(rb"\n(?:(Tree=)|end of trees|feature[ _]importances:)")
_RUN = re.compile(rb".{1,65536}\S*")  # A list of categories can have millions of entries.
_PANDAS = b"pandas_categorical:"
_MAX_KEYS = 100
_BY_SPLIT = ("left_child", "right_child", "split_feature", "threshold", "decision_type")
_OPTIONAL = ("cat_boundaries", "cat_threshold", "leaf_const", "leaf_features", "leaf_coeff")

Block = dict[str, bytes]


def describe(file: File) -> Description:
    data, forest = file.data, trees.Forest()
    *starts, end = _boundaries(data)
    header = _block(data[: starts[0] if starts else end])
    _check_offsets(header, starts, data)
    categories = _check_end(bytes(data[end : end + MAX_BLOCK_BYTES]), header)
    for index, (start, stop) in enumerate(pairwise([*starts, end])):
        with blaming(f"tree {index}"):
            _add(forest, _block(data[start:stop]))

    features, classes = _count(header, "max_feature_idx") + 1, _count(header, "num_class")
    objective = printable(header.get("objective", b"custom"))
    settings = {
        "objective": objective,
        "average_output": "average_output" in header,
        "categories": trees.digest(categories),
    }
    name = objective.partition(" ")[0]
    details: dict[str, Any] = {"objective": name, "version": printable(header.get("version", b""))}
    details["classes"] = classes if classes > 1 else 2 if name == "binary" else None
    columns = _columns(header, features)
    return forest.describe("lightgbm", file.path, features, columns, classes, details, settings)


def _boundaries(data: memoryview) -> Iterator[int]:
    """Where each tree starts, and then where the last one ends."""
    position = 0
    for _ in range(MAX_VALUES):
        match = _BOUNDARY.search(data, position, position + MAX_BLOCK_BYTES)
        if match is None and len(data) - position <= MAX_BLOCK_BYTES:
            raise InvalidModel('it is truncated: the line "end of trees" is missing')
        if match is None:
            break
        yield (position := match.start() + 1)
        if not match[1]:
            return
    raise InvalidModel(f"it has too many trees, or one of over {MAX_BLOCK_BYTES >> 20} MiB")


def _block(data: memoryview) -> Block:
    pairs = (line.partition(b"=") for line in bytes(data).split(b"\n", _MAX_KEYS))
    return {printable(key.strip()): value.strip(b" \r") for key, _, value in pairs}


def _check_offsets(header: Block, starts: list[int], data: memoryview) -> None:
    """LightGBM finds each tree by the sizes of those before it."""
    if "tree_sizes" not in header:
        return
    sizes = _array(header, "tree_sizes")
    if len(sizes) != len(starts):
        raise InvalidModel(f"it should have {len(sizes):,} trees, but has {len(starts):,}")
    if starts and list(accumulate(sizes[:-1].tolist(), initial=starts[0])) != starts:
        if data[starts[0] - 2] == ord("\r"):
            raise InvalidModel(
                "its line ends became CRLF, as with Git's autocrlf; convert them back"
            )
        raise InvalidModel("it is damaged: its trees do not have the sizes in tree_sizes")


def _check_end(tail: bytes, header: Block) -> str:
    """Gives the categories of pandas columns, which Python writes last and predicts by."""
    rest, _, last = tail.rstrip().rpartition(b"\n")
    categories = b""
    if last.startswith(_PANDAS):
        categories = last.removeprefix(_PANDAS)
        with blaming("its pandas_categorical"):
            check_json(categories)
    else:
        old = header.get("version", b"v2") == b"v2" and b"\nparameters:" not in rest
        if not (old or last in (b"end of parameters", b"end of parser")):
            raise InvalidModel('it is truncated: it should end with "end of parameters"')
    return "" if categories in (b"null", b"[]") else categories.decode(errors="replace")


def _add(forest: trees.Forest, tree: Block) -> None:
    leaves = _count(tree, "num_leaves")
    if not 0 < leaves <= MAX_LEAVES:
        raise InvalidModel(f"it has {leaves:,} leaves")
    outputs, splits = _array(tree, "leaf_value", leaves), leaves - 1
    parts = [
        _array(tree, key, splits)
        if splits and (key in tree or key != "decision_type")
        else np.empty(0)
        for key in _BY_SPLIT
    ]
    if not all(np.isfinite(part).all() for part in parts[:3]):
        raise InvalidModel("a node's child or feature is not a number")
    left, right, features = ([int(n) for n in part.tolist()] for part in parts[:3])
    if max(left + right, default=-1) >= splits:
        raise InvalidModel("a node's child does not exist")
    # The file numbers leaves apart, from -1 down. Here they follow the splits.
    left, right = ([n if n >= 0 else splits + ~n for n in side] for side in (left, right))
    optional = {key: _array(tree, key) for key in _OPTIONAL if key in tree}
    linear = [optional[key] for key in ("leaf_const", "leaf_coeff") if key in optional]
    digest = trees.digest(outputs, *parts, *optional.values())
    forest.add(left + [trees.LEAF] * leaves, right, features, np.hstack([outputs, *linear]), digest)


def _columns(header: Block, features: int) -> list[tuple[str, str]]:
    if features > MAX_VALUES:
        return []
    names, ranges = (
        header.get(key, b"").split(b" ", features) for key in ("feature_names", "feature_infos")
    )
    for key, found in (("feature_names", names), ("feature_infos", ranges)):
        if len(found) != features or not found[0]:
            raise InvalidModel(f"its {key} does not have one entry for each of {features} features")
    if all(name == b"Column_%d" % index for index, name in enumerate(names)):
        return []
    return [
        (printable(name), "float32" if span.startswith((b"[", b"none")) else "category")
        for name, span in zip(names, ranges, strict=True)
    ]


def _count(block: Block, key: str) -> int:
    text = block.get(key, b"")
    if not (text.isdigit() and len(text) < 11):
        raise InvalidModel(f"its {key} is missing, or is not a count")
    return int(text)


def _array(block: Block, key: str, length: int | None = None) -> NDArray[np.float64]:
    words = (word for run in _RUN.finditer(block.get(key, b"")) for word in run[0].split())
    try:
        found = np.fromiter(map(float, words), np.float64)
    except ValueError:
        raise InvalidModel(f"its {key} is no list of numbers") from None
    if length is not None and len(found) != length:
        raise InvalidModel(f"its {key} has {len(found):,} entries, not {length:,}")
    return found
