"""MLflow's own filters, orders and pages. This is the only use of its internals."""

from collections.abc import Sequence
from typing import Any

from mlflow.store.entities import PagedList
from mlflow.utils.search_utils import SearchModelUtils, SearchModelVersionUtils, SearchUtils

from modelyard.errors import InvalidRequest


def required(filter_string: str | None, attribute: str) -> list[str] | None:
    """The values of which a filter on versions demands one, or None if any will do."""
    for clause in SearchModelVersionUtils.parse_search_filter(filter_string):
        if (clause["type"], clause["key"]) == ("attribute", attribute):
            if clause["comparator"] == "=":
                return [clause["value"]]
            if clause["comparator"] == "IN":
                return list(clause["value"])
    return None


def models(found: list[Any], filter_string: str | None, order_by: Sequence[str] | None) -> Any:
    return SearchModelUtils.sort(SearchModelUtils.filter(found, filter_string), order_by)


def versions(found: list[Any], filter_string: str | None, order_by: Sequence[str] | None) -> Any:
    passed = SearchModelVersionUtils.filter(found, filter_string)
    return SearchModelVersionUtils.sort(passed, order_by or ["last_updated_timestamp DESC"])


def page(found: list[Any], max_results: int | None, page_token: str | None) -> Any:
    if max_results is not None and max_results < 1:
        raise InvalidRequest(f"max_results must be at least 1, not {max_results}")
    items, token = SearchUtils.paginate(found, page_token, max_results or len(found))
    return PagedList(items, token and token.decode())
