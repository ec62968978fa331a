from typing import Annotated

from fastapi import APIRouter
from pydantic import ByteSize, Field, StringConstraints

from modelyard.api.dependencies import (
    NAMESPACE,
    Caller,
    Ctx,
    Id,
    NamespaceName,
    Strict,
    Text,
    Time,
    UserName,
    Window,
)
from modelyard.domain.access import (
    Actor,
    Member,
    Namespace,
    NewToken,
    Role,
    Token,
    Usage,
    User,
    UserKind,
)
from modelyard.domain.paging import Page
from modelyard.services.access import namespaces, tokens, users

router = APIRouter(tags=["Teams"])

Email = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True,
        to_lower=True,
        max_length=254,
        pattern=r"^\s*[^@\s\x00]+@[^@\s\x00]+\s*$",
    ),
]


class UserIn(Strict):
    kind: UserKind = "person"
    admin: bool = False
    email: Email | None = Field(None, description="By which single sign-on knows them.")


class TokenIn(Strict):
    name: Text = Field("", description="What it is for.")
    user: UserName | None = Field(None, description="For an admin: whose token it is.")
    namespace: NamespaceName | None = None
    role: Role | None = Field(None, description="The highest role that it can use.")
    expires_at: Time | None = None


class NamespaceIn(Strict):
    open: bool = False
    quota: Annotated[ByteSize, Field(lt=2**62)] | None = Field(
        None, description="Bytes, or such as `500GB`."
    )


class MemberIn(Strict):
    role: Role


@router.get("/me")
async def get_me(actor: Caller) -> Actor:
    return actor


@router.get("/users")
def list_users(ctx: Ctx, actor: Caller, window: Window) -> Page[User]:
    return users.list_users(ctx, actor, window)


@router.put("/users/{user}")
def set_user(ctx: Ctx, actor: Caller, user: UserName, body: UserIn | None = None) -> User:
    """Make a user, or change the fields that are given."""
    return users.set_user(ctx, actor, user, (body or UserIn()).model_dump(exclude_unset=True))


@router.delete("/users/{user}", status_code=204)
def remove_user(ctx: Ctx, actor: Caller, user: UserName) -> None:
    users.remove_user(ctx, actor, user)


@router.get("/tokens")
def list_tokens(
    ctx: Ctx, actor: Caller, window: Window, user: UserName | None = None
) -> Page[Token]:
    """Your own; for an admin, everyone's."""
    return tokens.list_tokens(ctx, actor, user, window)


@router.post("/tokens", status_code=201)
def create_token(ctx: Ctx, actor: Caller, body: TokenIn | None = None) -> NewToken:
    return tokens.create(ctx, actor, **(body or TokenIn()).model_dump())


@router.delete("/tokens/{token}", status_code=204)
def revoke_token(ctx: Ctx, actor: Caller, token: Id) -> None:
    tokens.revoke(ctx, actor, token)


@router.get("/namespaces")
def list_namespaces(ctx: Ctx, actor: Caller, window: Window) -> Page[Namespace]:
    return namespaces.list_namespaces(ctx, actor, window)


@router.get(NAMESPACE)
def get_namespace(ctx: Ctx, actor: Caller, namespace: NamespaceName) -> Namespace:
    return namespaces.get_namespace(ctx, actor, namespace)


@router.put(NAMESPACE)
def set_namespace(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, body: NamespaceIn | None = None
) -> Namespace:
    """Make a namespace, or change the fields that are given."""
    return namespaces.set_namespace(
        ctx, actor, namespace, (body or NamespaceIn()).model_dump(exclude_unset=True)
    )


@router.get(NAMESPACE + "/members")
def list_members(ctx: Ctx, actor: Caller, namespace: NamespaceName, window: Window) -> Page[Member]:
    return namespaces.list_members(ctx, actor, namespace, window)


@router.put(NAMESPACE + "/members/{user}")
def set_member(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, user: UserName, body: MemberIn
) -> Member:
    return namespaces.set_member(ctx, actor, namespace, user, body.role)


@router.delete(NAMESPACE + "/members/{user}", status_code=204)
def remove_member(ctx: Ctx, actor: Caller, namespace: NamespaceName, user: UserName) -> None:
    namespaces.remove_member(ctx, actor, namespace, user)


@router.get(NAMESPACE + "/usage")
def get_usage(ctx: Ctx, actor: Caller, namespace: NamespaceName) -> Usage:
    return namespaces.usage(ctx, actor, namespace)
