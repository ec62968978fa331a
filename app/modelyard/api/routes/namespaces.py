from typing import Annotated

from fastapi import APIRouter
from pydantic import ByteSize, Field

from modelyard.api.dependencies import (
    NAMESPACE,
    Caller,
    Ctx,
    NamespaceName,
    Strict,
    UserName,
    Window,
)
from modelyard.domain.access import (
    Member,
    Namespace,
    Role,
    Usage,
)
from modelyard.domain.paging import Page
from modelyard.services.access import namespaces

router = APIRouter(tags=["Access"])


class NamespaceIn(Strict):
    open: bool = False
    quota: Annotated[ByteSize, Field(lt=2**62)] | None = Field(
        None, description="Bytes, or such as `500GB`."
    )


class MemberIn(Strict):
    role: Role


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
