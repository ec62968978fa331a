from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field, StrictInt

from modelyard.api.dependencies import (
    MODEL,
    AliasName,
    Caller,
    Ctx,
    Name,
    Strict,
    Text,
    Time,
    Window,
)
from modelyard.api.preconditions import Expected, tagged
from modelyard.api.threads import urgent
from modelyard.domain.aliases import Move, Promotion
from modelyard.domain.names import parse_ref
from modelyard.domain.paging import Page
from modelyard.domain.preconditions import Precondition
from modelyard.services.aliases import moves

router = APIRouter(tags=["Aliases and gates"])

ALIAS = MODEL + "/aliases/{alias}"


class RollbackIn(Strict):
    expected: StrictInt | None = Field(
        None, description="If given, where the alias must be now; null for not set."
    )
    reason: Text = ""
    override: bool = Field(
        False, description="Pass a gate that fails. For maintainers, with a reason."
    )
    dry_run: bool = False

    def request(self, alias: str, dry_run: bool, precondition: Precondition) -> moves.Request:
        expected = self.expected if "expected" in self.model_fields_set else ...
        return moves.Request(
            alias, expected, self.reason, self.override, dry_run or self.dry_run, precondition
        )


class AliasIn(RollbackIn):
    version: StrictInt | str = Field(description="Any ref.")


@router.put(ALIAS)
@urgent
def set_alias(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    alias: AliasName,
    body: AliasIn,
    expected: Expected,
    dry_run: bool = False,
) -> Promotion:
    """Point an alias at a version that passes its gates."""
    return moves.promote(
        ctx, actor, name, parse_ref(str(body.version)), body.request(alias, dry_run, expected)
    )


@router.post(ALIAS + "/rollback")
@urgent
def roll_back(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    alias: AliasName,
    expected: Expected,
    body: RollbackIn | None = None,
    dry_run: bool = False,
) -> Promotion:
    """Return an alias to the version that had it before."""
    return moves.roll_back(
        ctx, actor, name, (body or RollbackIn()).request(alias, dry_run, expected)
    )


@router.get(ALIAS)
@urgent
def get_alias(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    alias: AliasName,
    response: Response,
    at: Annotated[Time | None, Query(description="Ask where it was at this time.")] = None,
) -> Move:
    """The move that put the alias where it is."""
    return tagged(response, moves.look_up(ctx, actor, name, alias, at))


@router.delete(ALIAS, status_code=204)
def remove_alias(
    ctx: Ctx,
    actor: Caller,
    name: Name,
    alias: AliasName,
    precondition: Expected,
    expected: int | None = None,
    reason: Text = "",
) -> None:
    moves.remove(
        ctx,
        actor,
        name,
        moves.Request(
            alias, ... if expected is None else expected, reason, precondition=precondition
        ),
    )


@router.get(MODEL + "/history")
def list_moves(
    ctx: Ctx, actor: Caller, name: Name, window: Window, alias: AliasName | None = None
) -> Page[Move]:
    """The moves of a model's aliases, newest first."""
    return moves.history(ctx, actor, name, alias, window)
