"""The `serve` command."""

import os
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from modelyard import logs
from modelyard.cli import startup
from modelyard.errors import InvalidSetup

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
    import uvicorn

    from modelyard.client import credentials

    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        raise InvalidSetup(f"cannot listen on port {port} of {host} (see --port)") from error
    if data_dir:
        os.environ["MODELYARD_DATA_DIR"] = str(data_dir)  # Workers read their settings there.
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://{f'[{reachable}]' if ':' in host else reachable}:{port}"
    private = sys.stdout.isatty() or host == "127.0.0.1"
    with tempfile.TemporaryDirectory(prefix="modelyard-metrics-") as counters, ExitStack() as stack:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = counters
        spool_dir, token_file = startup.prepare(url, private=private, apart=workers > 1)
        # Large tensors pass through temporary files, and /tmp is often kept in memory.
        tempfile.tempdir = os.environ["TMPDIR"] = str(spool_dir.absolute())
        if token_file:
            stack.enter_context(credentials.announcing(url, port, token_file))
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
