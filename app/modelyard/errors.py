"""Every failure that Modelyard reports. A class's `code` is part of the API."""

from collections.abc import Sequence
from typing import Any, ClassVar


class ModelyardError(Exception):
    code: ClassVar[str] = "internal_error"

    def __init__(self, detail: str, **facts: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.facts = facts  # For programs; sent beside the detail.


class InvalidRequest(ModelyardError):
    code = "invalid_request"


class DigestMismatch(ModelyardError):
    code = "digest_mismatch"


class Unauthenticated(ModelyardError):
    code = "unauthenticated"


class Forbidden(ModelyardError):
    code = "forbidden"


class NotFound(ModelyardError):
    code = "not_found"


class Conflict(ModelyardError):
    code = "conflict"


class PreconditionFailed(ModelyardError):
    code = "precondition_failed"


class GateFailed(ModelyardError):
    code = "gate_failed"


class SeveralFiles(ModelyardError):
    code = "several_files"


class TooLarge(ModelyardError):
    code = "too_large"


class TooManyRequests(ModelyardError):
    code = "too_many_requests"


class Stalled(ModelyardError):
    code = "stalled"


class RangeNotSatisfiable(ModelyardError):
    code = "range_not_satisfiable"


class InvalidModel(ModelyardError):
    code = "invalid_model"


class Unsupported(ModelyardError):
    """The model is sound, but this cannot be done with it."""

    code = "unsupported"


class DamagedData(ModelyardError):
    code = "damaged_data"


class Unavailable(ModelyardError):
    code = "unavailable"


class CatalogMismatch(ModelyardError):
    code = "catalog_mismatch"


class StorageFull(ModelyardError):
    code = "storage_full"


class QuotaExceeded(ModelyardError):
    code = "quota_exceeded"


class InvalidSetup(ModelyardError):
    """The server cannot start with these settings or this data."""

    code = "invalid_setup"


def from_problem(problem: dict[str, Any]) -> ModelyardError:
    """The exception that an error's JSON stands for."""
    facts = {k: v for k, v in problem.items() if k not in ("code", "detail", "title", "status")}
    kinds = {kind.code: kind for kind in ModelyardError.__subclasses__()}
    return kinds.get(problem["code"], ModelyardError)(problem["detail"], **facts)


def sample(names: Sequence[str], most: int = 5) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
