"""The `import` commands."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from modelyard.cli.output import DryRun, Json, emit, group, note, subgroup, table
from modelyard.errors import InvalidSetup, ModelyardError

if TYPE_CHECKING:
    from modelyard.client.mlflow.importing import Report

app = group()
commands = subgroup(app, "import", "Bring another registry's models here.")


@commands.command("mlflow")
def import_mlflow(
    uri: Annotated[str, typer.Argument(help="As in MLFLOW_REGISTRY_URI.")],
    namespace: Annotated[str, typer.Option(help="Where the models go.")],
    tracking_uri: Annotated[
        str | None, typer.Option(help="Where the runs are, if not at the same URI.")
    ] = None,
    keep_invalid: Annotated[
        bool, typer.Option("--keep-invalid", help="Store what fails validation as opaque.")
    ] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Import an MLflow registry. Another run brings only what is new."""
    if not find_spec("mlflow"):
        raise InvalidSetup("this needs MLflow: install it, in the version that your team uses")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    from modelyard.client.mlflow.importing import Import
    from modelyard.client.mlflow.session import client
    from modelyard.client.mlflow.source import Source
    from modelyard.domain.names import parse_name

    namespace, connected = parse_name("namespace", namespace), client()
    job = Import(Source(uri, tracking_uri), connected, namespace, dry_run, keep_invalid, note)
    try:
        job.run()
    except (ModelyardError, KeyboardInterrupt):
        if job.report.models:
            note("\n".join([*_closing(job.report, dry_run), "Stopped; run it again to go on."]))
        raise
    emit(job.report, as_json, *_closing(job.report, dry_run))
    if job.report.failures:
        raise typer.Exit(1)


def _closing(report: "Report", dry_run: bool) -> list[str]:
    renamed = {k: ours for k, ours in report.models.items() if ours.partition("/")[2] != k}
    counts = {
        "models": len(report.models),
        "versions to import" if dry_run else "versions imported": report.imported,
        "here already": report.present,
        "edits": report.edited,
        "alias moves": report.aliases,
        "failures": len(report.failures),
    }
    return [
        *(f"Name: {theirs} is {ours}" for theirs, ours in renamed.items()),
        *(f"Note: {each.subject}: {each.detail}" for each in report.notes),
        *(f"Failed: {each.subject}: {each.detail}" for each in report.failures),
        *table(list(counts), [list(counts.values())]),
    ]
