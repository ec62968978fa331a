"""Keeps a run of answers on one version, although the ref that they are asked by can move."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from modelyard.catalog import versions
from modelyard.catalog.database import Connection
from modelyard.catalog.versions import Located
from modelyard.domain.access import Actor, Role
from modelyard.domain.names import ModelName, Ref, parse_ref
from modelyard.domain.paging import Page, Window
from modelyard.errors import InvalidRequest
from modelyard.runtime.context import Context
from modelyard.services.access import permissions

T = TypeVar("T")


def can_move(ctx: Context, version: Located, ref: Ref) -> bool:
    """Whether a ref that led to this version may lead to another later."""
    if ref in (version.number, version.public_id):
        return False
    with ctx.db.read() as db:
        return ref != versions.load_one(db, version.id).label


def page(
    ctx: Context,
    actor: Actor,
    name: ModelName,
    ref: Ref,
    window: Window,
    fetch: Callable[[Connection, Located, Window], Page[T]],
) -> Page[T]:
    """A page of a version's list. Its cursor names the version, so the list stays on it."""
    number, _, position = (window.cursor or "").partition(".")
    with ctx.db.read() as db:
        permissions.require(db, actor, Role.READER, name.namespace)
        if not window.cursor:
            version = versions.locate(db, name, ref)
        elif not (position and number.isascii() and number.isdigit()):
            raise InvalidRequest("the cursor is not one that this list gave out")
        elif isinstance(ref, int) and ref != parse_ref(number):
            raise InvalidRequest(f"the cursor is from a list of version {number}, not of {ref}")
        else:
            version = versions.locate(db, name, parse_ref(number))
        found = fetch(db, version, replace(window, cursor=position))
    return Page(found.items, found.next_cursor and f"{version.number}.{found.next_cursor}")
