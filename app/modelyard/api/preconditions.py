"""The headers by which a change names the state that its author saw."""

from typing import Annotated, TypeVar

from fastapi import Depends, Header, Response

from modelyard.domain.preconditions import Precondition, revision

T = TypeVar("T")


def _tags(header: str) -> frozenset[str]:
    # A proxy that compresses an answer marks its ETag as weak.
    return frozenset(tag.strip().removeprefix("W/").strip('"') for tag in header.split(","))


async def _precondition(
    if_match: Annotated[
        str | None, Header(description="The ETag of the state that this change is meant for.")
    ] = None,
    if_none_match: Annotated[
        str | None, Header(description="`*` to make the change only if nothing is there yet.")
    ] = None,
) -> Precondition:
    return Precondition(
        None if if_match is None else _tags(if_match),
        _tags(if_none_match) if if_none_match else frozenset(),
    )


Expected = Annotated[Precondition, Depends(_precondition)]


def tagged(response: Response, record: T) -> T:
    """Answer with a record, and with its revision as the ETag."""
    response.headers["ETag"] = f'"{revision(record)}"'
    return record
