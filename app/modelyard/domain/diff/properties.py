"""What a model says of itself beside its layers and tensors, such as the labels of its classes."""

import re
from typing import Any

from modelyard.domain.versions import Verdict

# Entries that tell where a file came from, not how to use it.
_PROVENANCE = re.compile(
    r"metadata\.(.*[^a-z])?(date|time(stamp)?|created|author|version|description|comment|licen[cs]e"
    r"|docs?|url|producer|commit|git|run|host|uuid|infer)([^a-z]|$)",
    re.IGNORECASE,
)


def properties(verdict: Verdict) -> dict[str, Any]:
    """By name. Those of a folder's models start with the model's name."""
    found = _own(verdict.details, verdict.format)
    for name, part in verdict.details.get("models", {}).items():
        found |= {f"{name}/{key}": value for key, value in _own(part, part["format"]).items()}
    return found


def _own(details: dict[str, Any], format: str) -> dict[str, Any]:
    found: dict[str, Any] = {key: details[key] for key in ("task", "labels") if key in details}
    if format == "onnx":  # Its metadata is where exporters put labels and preprocessing.
        found |= {f"metadata.{key}": value for key, value in details.get("metadata", {}).items()}
    return found


def bears_on_use(name: str, in_both: bool) -> bool:
    """A task or labels that only one side states may be as true of the other."""
    if "metadata." not in name:
        return in_both
    return not _PROVENANCE.search(name)
