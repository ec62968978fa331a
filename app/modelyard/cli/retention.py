"""The `retention` commands."""

from modelyard.cli.arguments import Subject
from modelyard.cli.gates import Future
from modelyard.cli.output import (
    DryRun,
    Json,
    client,
    emit,
    group,
    listing,
    removed,
    subgroup,
)

app = group()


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
    future: Future = False,
    as_json: Json = False,
) -> None:
    expiring = client().set_retention(subject, keep_last, keep_days, dry_run=dry_run, future=future)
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
