"""Promoting and rolling back."""

from typing import TYPE_CHECKING, Annotated

import typer

from modelyard.cli.arguments import Time
from modelyard.cli.output import (
    DryRun,
    Json,
    Limit,
    Model,
    Version,
    client,
    emit,
    group,
    listing,
    removed,
)
from modelyard.errors import InvalidRequest

if TYPE_CHECKING:
    from modelyard.domain.aliases import Promotion

app = group()

Reason = Annotated[str, typer.Option(help="For the history.")]
Override = Annotated[
    bool,
    typer.Option("--override", help="Pass a gate that fails. Takes a maintainer and a reason."),
]


@app.command()
def promote(
    version: Version,
    alias: str,
    expected: Annotated[
        int | None, typer.Option(min=0, help="Only if the alias is at this number; 0 for not set.")
    ] = None,
    reason: Reason = "",
    override: Override = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Point an alias at a version that passes its gates."""
    at = ... if expected is None else expected or None
    _report(
        client().promote(
            version, alias, expected=at, reason=reason, override=override, dry_run=dry_run
        ),
        as_json,
    )


@app.command()
def rollback(
    model: Model,
    alias: str,
    reason: Reason = "",
    override: Override = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Return an alias to the version that had it before."""
    _report(
        client().rollback(model, alias, reason=reason, override=override, dry_run=dry_run), as_json
    )


def _report(done: "Promotion", as_json: bool) -> None:
    checks = [f"{'passed' if c.passed else 'FAILED'}  {c.rule}: {c.detail}" for c in done.checks]
    origin = f" from {done.previous}" if done.previous else ""
    outcome = f"{'Moved' if done.moved else 'Would move'} {done.alias}{origin} to {done.version}"
    emit(
        done,
        as_json,
        *checks,
        f"{done.alias} is at {done.version} already" if done.previous == done.version else outcome,
    )


@app.command()
def history(
    model: Model,
    alias: Annotated[str | None, typer.Argument()] = None,
    at: Time = None,
    limit: Limit = 100,
    as_json: Json = False,
) -> None:
    """Show who moved a model's aliases; with --at, where one was then."""
    if at and not alias:
        raise InvalidRequest("--at needs an alias")
    moves = [client().alias(model, alias, at)] if at and alias else client().history(model, alias)
    listing(
        moves,
        as_json,
        "time",
        "alias",
        "previous",
        "version",
        "actor",
        "rollback",
        "approvers",
        "overrode",
        "reason",
        limit=limit,
    )


@app.command()
def unalias(model: Model, alias: str, reason: Reason = "", as_json: Json = False) -> None:
    """Remove an alias."""
    client().remove_alias(model, alias, reason)
    removed(alias, as_json)


@app.command()
def approve(
    version: Version,
    comment: str = "",
    withdraw: Annotated[bool, typer.Option("--withdraw")] = False,
    as_json: Json = False,
) -> None:
    """Approve someone else's version."""
    connected = client()
    if withdraw:
        connected.withdraw_approval(version)
    else:
        connected.approve(version, comment)
    listing(connected.approvals(version), as_json, "user", "time", "comment")
