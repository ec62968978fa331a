"""Commands for the server's shell. They work on the catalog and the store directly."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from modelyard.cli.output import DryRun, Json, emit, group
from modelyard.cli.serve import DataDir
from modelyard.cli.startup import opened
from modelyard.errors import ModelyardError

if TYPE_CHECKING:
    from modelyard.runtime.context import Context

app = group("Look after the catalog and the store, from the server's shell.")

_PATIENCE_SECONDS = 600  # These jobs run long queries, and no client waits for them.


@contextmanager
def _migrated(data_dir: Path | None, *, existing: bool = True) -> Iterator["Context"]:
    from modelyard.catalog.migrate import migrate
    from modelyard.services.upkeep import outbox

    with opened(data_dir, existing=existing, backend_timeout=_PATIENCE_SECONDS) as ctx:
        tempfile.tempdir = str(ctx.settings.spool_dir.absolute())
        migrate(ctx.db)
        yield ctx
        with suppress(ModelyardError):  # Or else a server does it later.
            outbox.write_journal(ctx)


@app.command()
def migrate(data_dir: DataDir = None, as_json: Json = False) -> None:
    """Bring the database schema up to date. `serve` does this too."""
    with _migrated(data_dir, existing=False):
        emit({"migrated": True}, as_json, "The schema is up to date.")


@app.command()
def token(
    keep_tokens: Annotated[
        bool, typer.Option("--keep-tokens", help="Let the tokens that the old one made live on.")
    ] = False,
    data_dir: DataDir = None,
    as_json: Json = False,
) -> None:
    """Make a new admin token in place of the one in the token file."""
    from modelyard.services.access import tokens

    with _migrated(data_dir) as ctx:
        tokens.ensure_admin_token(ctx, renew=True, keep=keep_tokens)
    file = ctx.settings.token_file.absolute()
    emit({"file": file}, as_json, f"The new token is in {file}")


@app.command("gc")
def collect_garbage(
    data_dir: DataDir = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """Apply retention rules, purge old trash, delete unused chunks, and finish packing."""
    from modelyard.domain.display import size
    from modelyard.services.upkeep import gc

    with _migrated(data_dir) as ctx:
        report = gc.collect(ctx, dry_run=dry_run, pack=True)
    verbs = (
        ("Would trash", "Would purge", "Would delete")
        if dry_run
        else ("Trashed", "Purged", "Deleted")
    )
    trashed, purged, deleted = verbs
    emit(
        report,
        as_json,
        *(f"{trashed} {name}" for name in report.expired_versions),
        *(f"{purged} {name}" for name in report.purged_versions),
        f"{deleted} {report.objects} objects, {size(report.bytes)}",
        *report.problems,
    )
    raise typer.Exit(bool(report.problems))


@app.command("check")
def check_registry(
    data_dir: DataDir = None,
    deep: Annotated[bool, typer.Option("--deep", help="Verify every byte.")] = False,
    repair: Annotated[
        bool,
        typer.Option("--repair", help="Mend the catalog or a record in the store from the other."),
    ] = False,
    give_up: Annotated[
        bool,
        typer.Option("--give-up", help="With --repair: accept that a journal segment is lost."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Verify the store and the catalog. Exits with 1 if anything is wrong."""
    from modelyard.services.upkeep import check

    with _migrated(data_dir) as ctx:
        report = check.check(ctx, deep=deep, repair=repair, give_up=give_up)
    emit(
        report,
        as_json,
        *report.problems,
        *(f"Repaired {what}" for what in report.repaired),
        *(f"Affected: {name}" for name in report.affected_versions),
        f"Checked {report.versions} versions and {report.chunks} chunks: "
        f"{len(report.problems)} problems.",
    )
    raise typer.Exit(bool(report.problems))


@app.command("rebuild")
def rebuild_catalog(data_dir: DataDir = None, as_json: Json = False) -> None:
    """Bring an empty or old catalog up to its store. Exits with 1 if something is amiss."""
    from modelyard.services.upkeep import rebuild

    with _migrated(data_dir) as ctx:
        report = rebuild.rebuild(ctx)
    summary = (
        f"Added {report.versions} versions, changed the state of {report.state_changes}, and "
        f"replayed {report.events} events."
    )
    emit(report, as_json, *report.problems, *report.lost, summary)
    raise typer.Exit(bool(report.problems))


@app.command("reinspect")
def reinspect_versions(
    name: Annotated[str | None, typer.Argument(metavar="[NAMESPACE/MODEL[@REF]]")] = None,
    data_dir: DataDir = None,
    as_json: Json = False,
) -> None:
    """Read again the versions that are opaque, or that an earlier release read."""
    from modelyard.domain.names import parse_version
    from modelyard.services.upkeep import reinspect

    model, ref = parse_version(name) if name else (None, None)
    with _migrated(data_dir) as ctx:
        report = reinspect.reinspect(ctx, model, ref if name and "@" in name else None)
    emit(
        report,
        as_json,
        *(f"{version} is {format}" for version, format in report.versions.items()),
        *report.problems,
        f"Inspected {len(report.versions)} versions.",
    )
    raise typer.Exit(bool(report.problems))


@app.command("backup")
def back_up(file: Path, data_dir: DataDir = None, as_json: Json = False) -> None:
    """Save the catalog to a file, while servers run."""
    from modelyard.services.upkeep import backup

    with _migrated(data_dir) as ctx:
        backup.back_up(ctx, file)
    emit({"file": file}, as_json, f"Saved the catalog to {file}")


@app.command()
def restore(file: Path, data_dir: DataDir = None, as_json: Json = False) -> None:
    """Load a backup into a new database of either kind, and bring it up to the store."""
    from modelyard.services.upkeep import backup

    with opened(data_dir, backend_timeout=_PATIENCE_SECONDS) as ctx:
        backup.load_backup(ctx, file)
    rebuild_catalog(data_dir, as_json)


@app.command()
def copy_store(
    url: str,
    quick: Annotated[
        bool, typer.Option("--quick", help="Trust the copy's chunks if their sizes are right.")
    ] = False,
    purge: Annotated[
        bool, typer.Option("--purge", help="Purge in the copy what was purged in the store.")
    ] = False,
    data_dir: DataDir = None,
    as_json: Json = False,
) -> None:
    """Copy the store to a folder or to s3://bucket/prefix. Run again, it adds and mends."""
    from modelyard.services.upkeep import backup

    with opened(data_dir, existing=True, backend_timeout=_PATIENCE_SECONDS) as ctx:
        report = backup.copy_store(ctx, url, quick=quick, purge=purge)
    kept = f" It keeps {len(report.kept_versions)} purged versions." * bool(report.kept_versions)
    emit(report, as_json, *report.problems, f"Copied {report.objects} objects to the copy.{kept}")
    raise typer.Exit(bool(report.problems))
