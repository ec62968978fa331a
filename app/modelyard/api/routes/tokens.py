from fastapi import APIRouter, Response
from pydantic import Field

from modelyard.api.dependencies import (
    Caller,
    Ctx,
    Id,
    NamespaceName,
    Strict,
    Text,
    Time,
    UserName,
    Window,
    whole,
)
from modelyard.api.preconditions import Expected, tagged
from modelyard.domain.access import (
    NewToken,
    Role,
    Token,
)
from modelyard.domain.paging import Page
from modelyard.services.access import tokens

router = APIRouter(tags=["Access"])


class TokenIn(Strict):
    name: Text = Field("", description="What it is for.")
    user: UserName | None = Field(None, description="For an admin: whose token it is.")
    namespace: NamespaceName | None = None
    role: Role | None = Field(None, description="The highest role that it can use.")
    expires_at: Time | None = None


@router.get("/tokens")
def list_tokens(
    ctx: Ctx, actor: Caller, window: Window, user: UserName | None = None
) -> Page[Token]:
    """Your own; for an admin, everyone's."""
    return tokens.list_tokens(ctx, actor, user, window)


@router.post("/tokens", status_code=201)
def create_token(ctx: Ctx, actor: Caller, body: TokenIn | None = None) -> NewToken:
    return tokens.create(ctx, actor, **(body or TokenIn()).model_dump())


@router.get("/tokens/{token}")
def get_token(ctx: Ctx, actor: Caller, token: Id, response: Response) -> Token:
    return tagged(response, tokens.get_token(ctx, actor, token))


@router.delete("/tokens/{token}", status_code=204)
def revoke_token(ctx: Ctx, actor: Caller, token: Id, expected: Expected) -> None:
    """The tokens that it made end with it."""
    tokens.revoke(ctx, actor, token, expected)


@router.get("/tokens/{token}/dependents")
def list_token_dependents(ctx: Ctx, actor: Caller, token: Id) -> Page[Token]:
    """The other tokens that revoking this one would revoke."""
    return whole(tokens.dependents(ctx, actor, token))
