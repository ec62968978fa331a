"""MLflow's own filters, orders and pages. This is the only use of its internals."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mlflow.store.entities import PagedList
from mlflow.utils.search_utils import SearchModelUtils, SearchModelVersionUtils, SearchUtils

from modelyard.domain.mlflow import tags
from modelyard.domain.options import parse_tag_filter
from modelyard.errors import InvalidRequest

_MOST_TERMS, _LONGEST_TERM = 3, 100  # They go in a URL.


def required(filter_string: str | None, attribute: str) -> list[str] | None:
    """The values of which a filter on versions demands one, or None if any will do."""
    for clause in SearchModelVersionUtils.parse_search_filter(filter_string):
        if (clause["type"], clause["key"]) == ("attribute", attribute):
            if clause["comparator"] == "=":
                return [clause["value"]]
            if clause["comparator"] == "IN":
                return list(clause["value"])
    return None


def like(filter_string: str | None, names: list[str]) -> list[str]:
    """Those of the models' names that pass a filter's LIKE and ILIKE clauses."""
    for clause in SearchModelVersionUtils.parse_search_filter(filter_string):
        comparator = clause["comparator"].upper()
        if (clause["type"], clause["key"]) == ("attribute", "name") and "LIKE" in comparator:
            passes = SearchUtils.get_comparison_func(comparator)
            names = [name for name in names if passes(name, clause["value"])]
    return names


def required_tags(filter_string: str | None) -> list[str]:
    """Some of the tags that a filter on versions demands, as our own search spells them."""
    demanded = {
        clause["key"]: clause["value"]
        for clause in SearchModelVersionUtils.parse_search_filter(filter_string)
        if (clause["type"], clause["comparator"]) == ("tag", "=")
        and not clause["key"].startswith("mlflow.")  # MLflow gives some of its own a default.
    }
    terms = []
    for key, value in tags.stored(demanded).items():
        with suppress(InvalidRequest):
            if len(term := parse_tag_filter(f"{key}={value}")) <= _LONGEST_TERM:
                terms.append(term)
    return terms[:_MOST_TERMS]


def models(found: list[Any], filter_string: str | None, order_by: Sequence[str] | None) -> Any:
    # MLflow's SQL registry takes this older name too.
    order = [re.sub(r"^\s*timestamp\b", "last_updated_timestamp", key) for key in order_by or ()]
    return SearchModelUtils.sort(SearchModelUtils.filter(found, filter_string), order)


def versions(found: list[Any], filter_string: str | None, order_by: Sequence[str] | None) -> Any:
    passed = SearchModelVersionUtils.filter(found, filter_string)
    return SearchModelVersionUtils.sort(passed, order_by or ["last_updated_timestamp DESC"])


def page(found: list[Any], max_results: int | None, page_token: str | None) -> Any:
    if max_results is not None and max_results < 1:
        raise InvalidRequest(f"max_results must be at least 1, not {max_results}")
    items, token = SearchUtils.paginate(found, page_token, max_results or len(found))
    return PagedList(items, token and token.decode())
