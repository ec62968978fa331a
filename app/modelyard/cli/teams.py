"""Managing users, tokens, namespaces and the trust in CI jobs."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer

from modelyard.cli.output import (
    Json,
    client,
    emit,
    group,
    listing,
    removed,
    subgroup,
    table,
)

app = group()

Role = Annotated[str, typer.Argument(help="reader, writer or maintainer.")]
Flag = Annotated[bool | None, typer.Option(show_default=False)]


def _given(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


users = subgroup(app, "users", "People and service accounts. For admins.")
_USER = ("name", "kind", "admin", "email")


@users.command("ls")
def list_users(as_json: Json = False) -> None:
    listing(client().users(), as_json, *_USER)


@users.command("set")
def set_user(
    user: str,
    kind: Annotated[str | None, typer.Option(help="person or service.")] = None,
    admin: Flag = None,
    email: Annotated[str | None, typer.Option(help="For single sign-on.")] = None,
    as_json: Json = False,
) -> None:
    """Make or change a user."""
    emit(
        client().set_user(user, **_given(kind=kind, admin=admin, email=email)),
        as_json,
        f"Saved {user}",
    )


@users.command("rm")
def remove_user(user: str, as_json: Json = False) -> None:
    client().remove_user(user)
    removed(user, as_json)


tokens = subgroup(app, "tokens", "Your tokens; for admins, everyone's.")


@tokens.command("ls")
def list_tokens(user: str | None = None, as_json: Json = False) -> None:
    listing(
        client().tokens(user),
        as_json,
        "id",
        "user",
        "name",
        "namespace",
        "role",
        "expires_at",
        "last_used_at",
    )


@tokens.command("create")
def create_token(
    name: Annotated[str, typer.Argument(help="What it is for.")] = "",
    user: str | None = None,
    namespace: Annotated[str | None, typer.Option(help="Narrow it to this namespace.")] = None,
    role: Annotated[str | None, typer.Option(help="Narrow it to this role.")] = None,
    days: Annotated[float | None, typer.Option(min=0, max=36_500, help="When it expires.")] = None,
    as_json: Json = False,
) -> None:
    """Print a new token."""
    expiry = None if days is None else datetime.now(UTC) + timedelta(days=days)
    made = client().create_token(name, user, namespace, role, expiry)
    emit(made, as_json, made.token)


@tokens.command("rm")
def revoke_token(id: int, as_json: Json = False) -> None:
    client().revoke_token(id)
    removed(id, as_json)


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
        client().set_namespace(namespace, **_given(open=open), **limit),
        as_json,
        f"Saved {namespace}",
    )


@namespaces.command("usage")
def show_usage(namespace: str, as_json: Json = False) -> None:
    used = client().usage(namespace)
    row = [used.versions, used.logical_bytes, used.trashed_bytes, used.stored_bytes]
    emit(
        used, as_json, *table(["versions", "logical bytes", "trashed bytes", "stored bytes"], [row])
    )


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


issuers = subgroup(app, "issuers", "The OIDC issuers of CI jobs. For admins.")


@issuers.command("ls")
def list_issuers(as_json: Json = False) -> None:
    listing(client().issuers(), as_json, "name", "url")


@issuers.command("set")
def set_issuer(name: str, url: str, as_json: Json = False) -> None:
    emit(client().set_issuer(name, url), as_json, f"Saved {name}")


@issuers.command("rm")
def remove_issuer(name: str, as_json: Json = False) -> None:
    client().remove_issuer(name)
    removed(name, as_json)


trust = subgroup(app, "trust", "Which CI jobs may log in to a namespace.")


@trust.command("ls")
def list_trust_rules(namespace: str, as_json: Json = False) -> None:
    listing(
        client().trust_rules(namespace), as_json, "name", "issuer", "audience", "role", "claims"
    )


@trust.command("set")
def set_trust_rule(
    namespace: str,
    name: str,
    issuer: Annotated[str, typer.Option()],
    claim: Annotated[list[str], typer.Option(metavar="KEY=VALUE", help="* stands for any text.")],
    audience: str = "modelyard",
    role: str = "writer",
    as_json: Json = False,
) -> None:
    from modelyard.domain.options import parse_pairs

    rule = client().set_trust_rule(
        namespace, name, issuer, parse_pairs("claim", claim), audience, role
    )
    emit(rule, as_json, f"Saved {name}")


@trust.command("rm")
def remove_trust_rule(namespace: str, name: str, as_json: Json = False) -> None:
    client().remove_trust_rule(namespace, name)
    removed(name, as_json)
