"""The `gates` commands."""

from typing import Annotated

import typer

from modelyard.cli.arguments import Subject
from modelyard.cli.output import (
    Json,
    client,
    emit,
    group,
    removed,
    subgroup,
    table,
)

app = group()
Future = Annotated[bool, typer.Option("--future", help="Also if the model does not exist yet.")]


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
    no_code: Annotated[bool, typer.Option("--no-code", help="Loading it runs no code.")] = False,
    license: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="An allowed licence, such as mit. Repeatable."),
    ] = None,
    future: Future = False,
    as_json: Json = False,
) -> None:
    """Set all the rules of a gate."""
    from modelyard.domain import display
    from modelyard.domain.gates import Rules, parse_metric_rule

    metrics = list(map(parse_metric_rule, metric or ()))
    gate = client().set_gate(
        subject,
        alias,
        Rules(
            protected,
            compatible,
            finite,
            inspected,
            tag or [],
            metrics,
            approvals,
            no_code,
            license or [],
        ),
        future=future,
    )
    emit(gate, as_json, f"{alias} now needs: {', '.join(display.rules(gate.rules)) or 'nothing'}")


@gates.command("rm")
def remove_gate(subject: Subject, alias: str, as_json: Json = False) -> None:
    client().remove_gate(subject, alias)
    removed(alias, as_json)
