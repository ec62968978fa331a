"""Opens a registry on this machine, and makes it ready to serve."""

import shlex
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from modelyard import logs
from modelyard.errors import InvalidSetup, ModelyardError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

    from modelyard.runtime.context import Context


class Ready(NamedTuple):
    spool_dir: Path
    token_file: Path | None
    """If it holds the admin's token."""


def prepare(origin: str, *, private: bool, apart: bool) -> Ready:
    """`apart` spares a process that only watches over workers the memory of the server's code."""
    import multiprocessing

    spawning = multiprocessing.get_context("spawn")
    reader, writer = spawning.Pipe(duplex=False)
    runner = spawning.Process if apart else threading.Thread
    running = runner(target=_prepare, args=(writer, origin, private), daemon=True)
    running.start()
    if apart:
        writer.close()
        threading.Thread(target=running.join, daemon=True).start()  # Or it would stay a zombie.
    try:
        with reader:
            outcome, cause = reader.recv()
    except EOFError:
        raise ModelyardError("the server could not start") from None
    if isinstance(outcome, Ready):
        return outcome
    raise outcome from Exception(cause)


def _prepare(parent: "Connection", origin: str, private: bool) -> None:
    import logging.config

    with parent:
        from modelyard.services.upkeep import startup

        logging.config.dictConfig(logs.CONFIG)
        try:
            with opened(None) as ctx:
                token_saved = startup.prepare(ctx)
                _greet(ctx, origin, token_saved, private=private)
                token_file = ctx.settings.token_file if token_saved else None
                parent.send((Ready(ctx.settings.spool_dir, token_file), ""))
                ctx.compared.wait()
        except ModelyardError as error:
            parent.send((error, str(error.__cause__ or "")))


def _greet(ctx: "Context", origin: str, token_saved: bool, *, private: bool) -> None:
    """Unless `private`, the output may be a container's log, which no sign-in link belongs in."""
    from modelyard.services.access import sign_ins

    print(f"Modelyard serves at {origin}{ctx.settings.root_path}", flush=True)
    if not token_saved:
        return
    if private and not ctx.settings.root_path:
        link = f"{origin}/sign-in?code={sign_ins.admin_link(ctx)}"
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

    from modelyard.runtime.context import Context
    from modelyard.settings import Settings

    chosen = {"data_dir": data_dir} if data_dir else {}
    try:
        settings = Settings().model_copy(update={**chosen, **overrides})
    except ValidationError as error:
        causes = (f"MODELYARD_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise InvalidSetup("; ".join(causes)) from None
    if existing and not settings.storage_url and not Path(settings.storage).is_dir():
        raise InvalidSetup(
            f"{settings.data_dir} holds no registry; give its folder with --data-dir"
        )
    with closing(Context(settings)) as ctx:
        yield ctx
