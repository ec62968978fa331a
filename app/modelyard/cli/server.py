"""Commands that run on the server's machine. They load server code only when called."""

import os
import shlex
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from modelyard import logs
from modelyard.errors import InvalidSetup

if TYPE_CHECKING:
    from modelyard.services.context import Context

DataDir = Annotated[
    Path | None,
    typer.Option(help="Where the catalog and store are kept.", show_default="modelyard-data"),
]


def serve(
    data_dir: DataDir = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, help="How many processes serve.")] = 1,
) -> None:
    """Run the registry."""
    import logging.config

    import uvicorn

    from modelyard.client import credentials
    from modelyard.services import operations

    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise InvalidSetup(f"cannot listen on port {port} of {host}") from error
    logging.config.dictConfig(logs.CONFIG)
    with (
        opened(data_dir) as ctx,
        tempfile.TemporaryDirectory(prefix="modelyard-metrics-") as counters,
        ExitStack() as stack,
    ):
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = counters
        # Large tensors pass through temporary files, and /tmp is often kept in memory.
        tempfile.tempdir = os.environ["TMPDIR"] = str(ctx.settings.spool_dir.absolute())
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"http://{f'[{reachable}]' if ':' in host else reachable}:{port}"
        token_saved = operations.prepare(ctx)
        _greet(ctx, url, token_saved, private=sys.stdout.isatty() or host == "127.0.0.1")
        if token_saved:
            stack.enter_context(credentials.announcing(url, port, ctx.settings.token_file))
        uvicorn.run(
            "modelyard.app:create_app",
            factory=True,
            host=host,
            port=port,
            workers=workers,
            http="modelyard.api.protocol:WatchedProtocol",
            ws="none",
            log_config=logs.CONFIG,
            access_log=False,
            server_header=False,
            timeout_keep_alive=75,  # Longer than proxies keep an idle connection.
            timeout_worker_healthcheck=60,
        )


def _greet(ctx: "Context", origin: str, token_saved: bool, *, private: bool) -> None:
    """Unless `private`, the output may be a container's log, which no sign-in link belongs in."""
    from modelyard.services import signing_in

    print(f"Modelyard serves at {origin}{ctx.settings.root_path}", flush=True)
    if not token_saved:
        return
    if private and not ctx.settings.root_path:
        link = f"{origin}/sign-in?code={signing_in.admin_link(ctx)}"
        print(f"Open this link, which works once, to sign in:\n  {link}")
    token_file = shlex.quote(str(ctx.settings.token_file.absolute()))
    print(
        "To use the API as the admin:\n"
        f"  export MODELYARD_TOKEN=$(cat {token_file})\n"
        f'  curl -H "Authorization: Bearer $MODELYARD_TOKEN" {origin}/api/v1/models',
        flush=True,
    )


@contextmanager
def opened(
    data_dir: Path | None, *, existing: bool = False, **overrides: float
) -> Iterator["Context"]:
    from pydantic import ValidationError

    from modelyard.services.context import Context
    from modelyard.settings import Settings

    if data_dir:
        os.environ["MODELYARD_DATA_DIR"] = str(data_dir)  # Workers read their settings there.
    try:
        settings = Settings().model_copy(update=overrides)
    except ValidationError as error:
        causes = (f"MODELYARD_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise InvalidSetup("; ".join(causes)) from None
    if existing and not settings.storage_url and not Path(settings.storage).is_dir():
        raise InvalidSetup(
            f"{settings.data_dir} holds no registry; give its folder with --data-dir"
        )
    with closing(Context(settings)) as ctx:
        yield ctx
