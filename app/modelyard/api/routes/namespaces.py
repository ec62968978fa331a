from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import AfterValidator, ByteSize, Field

from modelyard.api.dependencies import (
    NAMESPACE,
    Caller,
    Ctx,
    NamespaceName,
    Strict,
    Text,
    UserName,
    Window,
    whole,
)
from modelyard.api.preconditions import Expected, tagged
from modelyard.domain.access import (
    GroupRole,
    Member,
    Namespace,
    Role,
    Usage,
    parse_group,
)
from modelyard.domain.paging import Page
from modelyard.services.access import groups, namespaces

router = APIRouter(tags=["Access"])

GROUP = NAMESPACE + "/groups/{group:path}"

GroupName = Annotated[Text, AfterValidator(parse_group)]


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
def get_namespace(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, response: Response
) -> Namespace:
    return tagged(response, namespaces.get_namespace(ctx, actor, namespace))


@router.put(NAMESPACE)
def set_namespace(
    ctx: Ctx,
    actor: Caller,
    namespace: NamespaceName,
    expected: Expected,
    body: NamespaceIn | None = None,
) -> Namespace:
    """Make a namespace, or change the fields that are given."""
    changes = (body or NamespaceIn()).model_dump(exclude_unset=True)
    return namespaces.set_namespace(ctx, actor, namespace, changes, expected)


@router.delete(NAMESPACE, status_code=204)
def remove_namespace(ctx: Ctx, actor: Caller, namespace: NamespaceName, expected: Expected) -> None:
    """Remove a namespace that holds no versions, with its members and rules."""
    namespaces.remove_namespace(ctx, actor, namespace, expected)


@router.get(NAMESPACE + "/members")
def list_members(ctx: Ctx, actor: Caller, namespace: NamespaceName, window: Window) -> Page[Member]:
    return namespaces.list_members(ctx, actor, namespace, window)


@router.get(NAMESPACE + "/members/{user}")
def get_member(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, user: UserName, response: Response
) -> Member:
    return tagged(response, namespaces.get_member(ctx, actor, namespace, user))


@router.put(NAMESPACE + "/members/{user}")
def set_member(
    ctx: Ctx,
    actor: Caller,
    namespace: NamespaceName,
    user: UserName,
    body: MemberIn,
    expected: Expected,
) -> Member:
    return namespaces.set_member(ctx, actor, namespace, user, body.role, expected)


@router.delete(NAMESPACE + "/members/{user}", status_code=204)
def remove_member(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, user: UserName, expected: Expected
) -> None:
    namespaces.remove_member(ctx, actor, namespace, user, expected)


@router.get(NAMESPACE + "/groups")
def list_groups(ctx: Ctx, actor: Caller, namespace: NamespaceName) -> Page[GroupRole]:
    return whole(groups.list_groups(ctx, actor, namespace))


@router.get(GROUP)
def get_group(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, group: GroupName, response: Response
) -> GroupRole:
    return tagged(response, groups.get_group(ctx, actor, namespace, group))


@router.put(GROUP)
def set_group(
    ctx: Ctx,
    actor: Caller,
    namespace: NamespaceName,
    group: GroupName,
    body: MemberIn,
    expected: Expected,
) -> GroupRole:
    """Give a role to everyone in a group of the identity provider."""
    return groups.set_group(ctx, actor, namespace, GroupRole(group, body.role), expected)


@router.delete(GROUP, status_code=204)
def remove_group(
    ctx: Ctx, actor: Caller, namespace: NamespaceName, group: GroupName, expected: Expected
) -> None:
    groups.remove_group(ctx, actor, namespace, group, expected)


@router.get(NAMESPACE + "/usage")
def get_usage(ctx: Ctx, actor: Caller, namespace: NamespaceName) -> Usage:
    return namespaces.usage(ctx, actor, namespace)
