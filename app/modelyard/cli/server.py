"""Commands that run on the server's machine. They load server code only when called."""

import os
import shlex
import tempfile
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modelyard.errors import InvalidSetup

if TYPE_CHECKING:
    from modelyard.services.context import Context

admin = typer.Typer(no_args_is_help=True, help="Look after the catalog and the store.")

DataDir = Annotated[
    Path | None,
    typer.Option(help="Where the catalog and store are kept.", show_default="modelyard-data"),
]

_LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"uvicorn": {"level": "INFO"}, "modelyard": {"level": "INFO"}},
}


def serve(
    data_dir: DataDir = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="How many processes serve.")] = 1,
) -> None:
    """Run the registry."""
    import uvicorn

    from modelyard.services import operations

    with closing(_open(data_dir)) as ctx:
        token_saved = operations.prepare(ctx)
    # Large tensors pass through temporary files, and /tmp is often kept in memory.
    tempfile.tempdir = os.environ["TMPDIR"] = str(ctx.settings.spool_dir.absolute())
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    print(f"Modelyard serves at {url}", flush=True)
    if token_saved:
        token_file = shlex.quote(str(ctx.settings.token_file.absolute()))
        print(
            "To use it as the admin:\n"
            f"  export MODELYARD_TOKEN=$(cat {token_file})\n"
            f'  curl -H "Authorization: Bearer $MODELYARD_TOKEN" {url}/api/v1/models',
            flush=True,
        )
    uvicorn.run(
        "modelyard.api.app:create_app",
        factory=True,
        host=host,
        port=port,
        workers=workers,
        log_config=_LOGGING,
        server_header=False,
        ws="none",
        timeout_keep_alive=75,  # Longer than proxies keep an idle connection.
        timeout_worker_healthcheck=60,
    )


@admin.command()
def migrate(data_dir: DataDir = None) -> None:
    """Bring the database schema up to date. `serve` does this too."""
    from modelyard.catalog.migrate import migrate

    with closing(_open(data_dir)) as ctx:
        migrate(ctx.db)


def _open(data_dir: Path | None) -> "Context":
    from pydantic import ValidationError

    from modelyard.services.context import Context
    from modelyard.settings import Settings

    if data_dir:
        os.environ["MODELYARD_DATA_DIR"] = str(data_dir)  # Workers read their settings there.
    try:
        return Context(Settings())
    except ValidationError as error:
        causes = (f"MODELYARD_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise InvalidSetup("; ".join(causes)) from None
