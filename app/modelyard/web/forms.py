"""Reads the fields of a filter form."""

from typing import TypeVar, get_origin

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError

Query = TypeVar("Query", bound=BaseModel)

ROWS = 50


def filters(request: Request, kind: type[Query]) -> Query:
    """A browser sends empty fields too."""
    given: dict[str, object] = {"limit": ROWS}
    for name, field in kind.model_fields.items():
        if values := [text for text in request.query_params.getlist(name) if text.strip()]:
            given[name] = values if get_origin(field.annotation) is list else values[-1]
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
