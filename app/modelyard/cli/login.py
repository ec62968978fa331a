"""The `login` command."""

import sys

import typer

from modelyard.cli.output import Json, emit, group

app = group()


@app.command()
def login(url: str, as_json: Json = False) -> None:
    """Save a token for a server. It is asked for, or read from standard input."""
    from modelyard.client import Client, credentials

    token = typer.prompt("Token", hide_input=True) if sys.stdin.isatty() else sys.stdin.readline()
    if not token.strip():
        raise typer.BadParameter("no token was given")
    connected = Client(url, token)
    actor = connected.me()
    credentials.save_login(connected.http.url, token.strip())
    emit(actor, as_json, f"Logged in to {connected.http.url} as {actor.name}.")
