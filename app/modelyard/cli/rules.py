"""Gates, retention and webhooks."""

from typing import Annotated

import typer

from modelyard.cli.output import (
    DryRun,
    Json,
    Limit,
    client,
    emit,
    group,
    listing,
    note,
    removed,
    subgroup,
    table,
)

app = group()

Subject = Annotated[str, typer.Argument(metavar="NAMESPACE[/MODEL]")]

gates = subgroup(app, "gates", "The rules that a version must pass to get an alias.")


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
    removed(alias, as_json)


retention = subgroup(app, "retention", "Rules that move old versions to the trash.")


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
    removed(f"the rule of {subject}", as_json)


webhooks = subgroup(app, "webhooks", "Where a namespace's events are sent.")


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
    removed(id, as_json)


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
