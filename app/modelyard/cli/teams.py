"""Managing people, tokens, rules and webhooks."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer

from modelyard.cli.output import DryRun, Json, Limit, client, emit, group, listing, note, table

app = group()

Subject = Annotated[str, typer.Argument(metavar="TEAM[/MODEL]")]
Role = Annotated[str, typer.Argument(help="reader, writer or maintainer.")]
Flag = Annotated[bool | None, typer.Option(show_default=False)]


def _group(name: str, help: str) -> typer.Typer:
    commands = group(help)
    app.add_typer(commands, name=name)
    return commands


def _removed(what: object, as_json: bool) -> None:
    emit({"removed": what}, as_json, f"Removed {what}")


def _given(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


users = _group("users", "People and service accounts. For admins.")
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
    _removed(user, as_json)


tokens = _group("tokens", "Your tokens; for admins, everyone's.")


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
    _removed(id, as_json)


namespaces = _group("namespaces", "Namespaces, their quotas and their usage.")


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


members = _group("members", "Who has which role in a namespace.")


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
    _removed(user, as_json)


issuers = _group("issuers", "The OIDC issuers of CI jobs. For admins.")


@issuers.command("ls")
def list_issuers(as_json: Json = False) -> None:
    listing(client().issuers(), as_json, "name", "url")


@issuers.command("set")
def set_issuer(name: str, url: str, as_json: Json = False) -> None:
    emit(client().set_issuer(name, url), as_json, f"Saved {name}")


@issuers.command("rm")
def remove_issuer(name: str, as_json: Json = False) -> None:
    client().remove_issuer(name)
    _removed(name, as_json)


trust = _group("trust", "Which CI jobs may log in to a namespace.")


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
    _removed(name, as_json)


gates = _group("gates", "The rules that a version must pass to get an alias.")


@gates.command("ls")
def list_gates(subject: Subject, as_json: Json = False) -> None:
    from modelyard.domain import display

    found = list(client().gates(subject))
    rows = ([gate.alias, gate.model or "all", display.rules(gate.rules)] for gate in found)
    emit(found, as_json, *table(["alias", "model", "rules"], rows))


@gates.command("set")
def set_gate(
    subject: Subject,
    alias: str,
    protected: Annotated[
        bool, typer.Option("--protected", help="Only maintainers move it.")
    ] = False,
    compatible: Annotated[
        bool, typer.Option("--compatible", help="Callers must not break.")
    ] = False,
    finite: Annotated[bool, typer.Option("--finite", help="No NaN or infinite weights.")] = False,
    inspected: Annotated[bool, typer.Option("--inspected", help="No uninspected weights.")] = False,
    tag: Annotated[list[str] | None, typer.Option(help="KEY or KEY=VALUE.")] = None,
    metric: Annotated[
        list[str] | None, typer.Option(help="'f1>=0.9', 'loss<=current' or 'f1>=current-0.01'.")
    ] = None,
    approvals: int = 0,
    as_json: Json = False,
) -> None:
    """Set all the rules of a gate."""
    from modelyard.domain import display
    from modelyard.domain.promotion import Rules, parse_metric_rule

    metrics = list(map(parse_metric_rule, metric or ()))
    if (
        next(
            client().search(limit=1, **{"model" if "/" in subject else "namespace": subject}), None
        )
        is None
    ):
        note(f"Warning: {subject} has no versions yet")
    gate = client().set_gate(
        subject,
        alias,
        Rules(protected, compatible, finite, inspected, tag or [], metrics, approvals),
    )
    emit(gate, as_json, f"{alias} now needs: {', '.join(display.rules(gate.rules)) or 'nothing'}")


@gates.command("rm")
def remove_gate(subject: Subject, alias: str, as_json: Json = False) -> None:
    client().remove_gate(subject, alias)
    _removed(alias, as_json)


retention = _group("retention", "Rules that move old versions to the trash.")


@retention.command("ls")
def list_retention(namespace: str, as_json: Json = False) -> None:
    listing(client().retention(namespace), as_json, "model", "keep_last", "keep_days")


@retention.command("set")
def set_retention(
    subject: Subject,
    keep_last: int | None = None,
    keep_days: int | None = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    expiring = client().set_retention(subject, keep_last, keep_days, dry_run=dry_run)
    outcome = "would go" if dry_run else "will go"
    emit(
        expiring,
        as_json,
        *expiring.versions,
        f"{len(expiring.versions)} versions {outcome} to the trash.",
    )


@retention.command("rm")
def remove_retention(subject: Subject, as_json: Json = False) -> None:
    client().remove_retention(subject)
    _removed(f"the rule of {subject}", as_json)


webhooks = _group("webhooks", "Where a namespace's events are sent.")


@webhooks.command("ls")
def list_webhooks(namespace: str, as_json: Json = False) -> None:
    listing(client().webhooks(namespace), as_json, "id", "url", "types")


@webhooks.command("create")
def create_webhook(
    namespace: str,
    url: str,
    type: Annotated[
        list[str] | None, typer.Option(help="Such as alias.moved.", show_default="all")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the secret of a new webhook."""
    made = client().create_webhook(namespace, url, type or ())
    note(f"Made webhook {made.id}.")
    emit(made, as_json, made.secret)


@webhooks.command("rm")
def remove_webhook(namespace: str, id: int, as_json: Json = False) -> None:
    client().remove_webhook(namespace, id)
    _removed(id, as_json)


@webhooks.command("deliveries")
def list_deliveries(namespace: str, id: int, limit: Limit = 100, as_json: Json = False) -> None:
    listing(
        client().deliveries(namespace, id),
        as_json,
        "id",
        "event",
        "state",
        "due_at",
        "outcome",
        limit=limit,
    )


@webhooks.command("redeliver")
def redeliver(namespace: str, id: int, delivery: int, as_json: Json = False) -> None:
    made = client().redeliver(namespace, id, delivery)
    emit(made, as_json, f"Queued as delivery {made.id}")
