"""Checks a saved learner, one tree at a time."""

import json
from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelyard.domain.description import Description
from modelyard.errors import InvalidModel
from modelyard.formats import trees
from modelyard.formats.base import File, blaming
from modelyard.formats.documents import Streams, parse_json
from modelyard.formats.naming import printable
from modelyard.formats.xgboost import ubjson

_BOOSTER = ("learner", "gradient_booster")
_CATEGORIES = ("categories", "categories_nodes", "categories_segments", "categories_sizes")


def describe(file: File, binary: bool) -> Description:
    forest, weights = trees.Forest(), array("f")

    def take_tree(index: int, tree: Any) -> None:
        with blaming(f"tree {index}"):
            _add(forest, tree)

    def take_weights(_: int, values: Any) -> None:
        run = values if isinstance(values, np.ndarray) else [values]
        weights.frombytes(_numbers(run, "weights", np.float32).tobytes())

    streams: Streams = {
        (*_BOOSTER, "model", "trees"): take_tree,
        (*_BOOSTER, "gbtree", "model", "trees"): take_tree,  # Of dart.
        (*_BOOSTER, "model", "weights"): take_weights,
    }
    document = (ubjson.parse if binary else parse_json)(file.data, streams)
    learner = _part(document, "learner")
    booster, sizes = _part(learner, "gradient_booster"), _part(learner, "learner_model_param")
    features, classes = _count(sizes, "num_feature"), _count(sizes, "num_class")
    width = max(classes, _count(sizes, "num_target") if "num_target" in sizes else 1, 1)
    kind, objective = _part(booster, "name", str), _part(_part(learner, "objective"), "name", str)
    settings = {"booster": printable(kind), "objective": printable(objective)}
    settings["base_score"] = printable(_part(sizes, "base_score", str))
    if kind == "gblinear":
        if len(weights) != (features + 1) * width:
            raise InvalidModel(f"it has {len(weights):,} weights for {features:,} features")
        forest.count_non_finite(np.asarray(weights))
        settings["weights"] = trees.digest(np.asarray(weights))
    else:
        settings["ensemble"] = _ensemble(booster, len(forest.trees), width)
    attributes = learner.get("attributes")
    if isinstance(attributes, dict) and isinstance(best := attributes.get("best_iteration"), str):
        settings["best_iteration"] = printable(best)  # Where scikit-learn's interface stops.
    details: dict[str, Any] = {key: settings[key] for key in ("objective", "booster")}
    details["classes"] = classes or (2 if objective.startswith("binary:") else None)
    if "version" in document:
        details["version"] = ".".join(map(str, _array(document, "version")[:3]))
    shown = 1 if objective == "multi:softmax" else width  # It gives the class's number.
    columns = _columns(learner, features)
    return forest.describe("xgboost", file.path, features, columns, shown, details, settings)


def _add(forest: trees.Forest, tree: Any) -> None:
    sizes = _part(tree, "tree_param")
    nodes = _count(sizes, "num_nodes")
    left, right, features, default = (
        _array(tree, key, nodes)
        for key in ("left_children", "right_children", "split_indices", "default_left")
    )
    if not nodes:
        raise InvalidModel("it has no nodes")
    # Where a leaf has one output, that stands in the place of a threshold.
    conditions = _array(tree, "split_conditions", nodes, np.float32)
    outputs = conditions[left == trees.LEAF]
    if "size_leaf_vector" in sizes and _count(sizes, "size_leaf_vector") > 1:
        key = "leaf_weights" if "leaf_weights" in tree else "base_weights"
        outputs = _array(tree, key, None, np.float32)
    categories = [_array(tree, key) for key in _CATEGORIES if key in tree]
    thresholds = np.nan_to_num(conditions, posinf=np.inf, neginf=-np.inf)  # NaNs differ in bits.
    digest = trees.digest(left, right, features, default, thresholds, outputs, *categories)
    forest.add(left.tolist(), right.tolist(), features.tolist(), outputs, digest)


def _ensemble(booster: dict[str, Any], found: int, width: int) -> str:
    """A digest of how the trees add up."""
    model = _part(_part(booster, "gbtree") if "gbtree" in booster else booster, "model")
    if (stated := _count(_part(model, "gbtree_model_param"), "num_trees")) != found:
        raise InvalidModel(f"it should have {stated:,} trees, but has {found:,}")
    groups = _array(model, "tree_info", found)
    if found and not 0 <= groups.min() <= groups.max() < width:
        raise InvalidModel(f"a tree adds to output {groups.max()} of {width}")
    scales = [_array(booster, "weight_drop", found, np.float32)] if "weight_drop" in booster else []
    encodings = json.dumps(model.get("cats"), sort_keys=True, default=np.ndarray.tolist)
    return trees.digest(groups, *scales, encodings)


def _columns(learner: dict[str, Any], features: int) -> list[tuple[str, str]]:
    names: list[Any]
    types: list[Any]
    names, types = (
        _part(learner, key, list) if key in learner else []
        for key in ("feature_names", "feature_types")
    )
    if names and (len(names) != features or not all(type(name) is str for name in names)):
        raise InvalidModel(f"it has {len(names):,} names for {features:,} features")
    categorical = {
        index for index, kind in enumerate(types) if isinstance(kind, str) and kind == "c"
    }
    return [(name, "category" if at in categorical else "float32") for at, name in enumerate(names)]


def _part(holder: Any, key: str, kind: type = dict) -> Any:
    value = holder.get(key) if isinstance(holder, dict) else None
    if not isinstance(value, kind):
        raise InvalidModel(f"its {key} is missing, or of the wrong type")
    return value


def _count(holder: dict[str, Any], key: str) -> int:
    text = _part(holder, key, str)
    if not (text.isascii() and text.isdigit() and len(text) < 11):
        raise InvalidModel(f"its {key} is {text[:40]!r}, not a count")
    return int(text)


def _array(
    holder: dict[str, Any], key: str, length: int | None = None, dtype: type = np.int64
) -> NDArray[Any]:
    found = _numbers(holder.get(key), key, dtype)
    if length is not None and len(found) != length:
        raise InvalidModel(f"its {key} has {len(found):,} entries, not {length:,}")
    return found


def _numbers(values: Any, key: str, dtype: type) -> NDArray[Any]:
    if isinstance(values, np.ndarray):
        sound = values.ndim == 1 and values.dtype.kind in "biuf"
    else:
        sound = isinstance(values, list) and set(map(type, values)) <= {int, float, bool}
    try:
        if sound:
            with np.errstate(all="ignore"):
                return np.asarray(values, dtype)
    except (OverflowError, ValueError):
        pass
    raise InvalidModel(f"its {key} is missing, or is no list of numbers")
