"""The `namespaces`, `members` and `groups` commands."""

from typing import Annotated

import typer

from modelyard.cli.output import (
    Json,
    client,
    emit,
    given,
    group,
    listing,
    removed,
    subgroup,
    table,
)

app = group()

Role = Annotated[str, typer.Argument(help="reader, writer or maintainer.")]


namespaces = subgroup(app, "namespaces", "Namespaces, their quotas and their usage.")


@namespaces.command("ls")
def list_namespaces(as_json: Json = False) -> None:
    listing(client().namespaces(), as_json, "name", "open", "quota")


@namespaces.command("set")
def set_namespace(
    namespace: str,
    open: Annotated[bool | None, typer.Option("--open/--private", show_default=False)] = None,
    quota: Annotated[str | None, typer.Option(help="Such as 500GB, or none.")] = None,
    as_json: Json = False,
) -> None:
    """Make or change a namespace."""
    limit = {} if quota is None else {"quota": None if quota.lower() == "none" else quota}
    emit(
        client().set_namespace(namespace, **given(open=open), **limit),
        as_json,
        f"Saved {namespace}",
    )


@namespaces.command("rm")
def remove_namespace(namespace: str, as_json: Json = False) -> None:
    """Remove a namespace that holds no versions, with its members and rules."""
    client().remove_namespace(namespace)
    removed(namespace, as_json)


@namespaces.command("usage")
def show_usage(namespace: str, as_json: Json = False) -> None:
    used = client().usage(namespace)
    fields = ("versions", "logical_bytes", "trashed_bytes", "quota_bytes", "stored_bytes")
    headings = [field.replace("_", " ") for field in fields]
    emit(used, as_json, *table(headings, [[getattr(used, field) for field in fields]]))


members = subgroup(app, "members", "Who has which role in a namespace.")


@members.command("ls")
def list_members(namespace: str, as_json: Json = False) -> None:
    listing(client().members(namespace), as_json, "user", "role")


@members.command("set")
def set_member(namespace: str, user: str, role: Role, as_json: Json = False) -> None:
    emit(
        client().set_member(namespace, user, role.lower()),
        as_json,
        f"{user} is a {role} in {namespace}",
    )


@members.command("rm")
def remove_member(namespace: str, user: str, as_json: Json = False) -> None:
    client().remove_member(namespace, user)
    removed(user, as_json)


groups = subgroup(app, "groups", "Roles for whole groups of the identity provider.")


@groups.command("ls")
def list_groups(namespace: str, as_json: Json = False) -> None:
    listing(client().groups(namespace), as_json, "group", "role")


@groups.command("set")
def set_group(namespace: str, name: str, role: Role, as_json: Json = False) -> None:
    saved = client().set_group(namespace, name, role.lower())
    emit(saved, as_json, f"Everyone in {saved.group} is a {saved.role} in {namespace}")


@groups.command("rm")
def remove_group(namespace: str, name: str, as_json: Json = False) -> None:
    client().remove_group(namespace, name)
    removed(name, as_json)
