"""The `issuers` and `trust` commands, which say which CI jobs may log in."""

from typing import Annotated

import typer

from modelyard.cli.output import (
    Json,
    client,
    emit,
    group,
    listing,
    removed,
    subgroup,
)

app = group()


issuers = subgroup(app, "issuers", "The OIDC issuers of CI jobs. For admins.")


@issuers.command("ls")
def list_issuers(as_json: Json = False) -> None:
    listing(client().issuers(), as_json, "name", "url")


@issuers.command("set")
def set_issuer(name: str, url: str, as_json: Json = False) -> None:
    emit(client().set_issuer(name, url), as_json, f"Saved {name}")


@issuers.command("rm")
def remove_issuer(name: str, as_json: Json = False) -> None:
    client().remove_issuer(name)
    removed(name, as_json)


trust = subgroup(app, "trust", "Which CI jobs may log in to a namespace.")


@trust.command("ls")
def list_trust_rules(namespace: str, as_json: Json = False) -> None:
    listing(
        client().trust_rules(namespace), as_json, "name", "issuer", "audience", "role", "claims"
    )


@trust.command("set")
def set_trust_rule(
    namespace: str,
    name: str,
    issuer: Annotated[str, typer.Option()],
    claim: Annotated[list[str], typer.Option(metavar="KEY=VALUE", help="* stands for any text.")],
    audience: str = "modelyard",
    role: str = "writer",
    as_json: Json = False,
) -> None:
    from modelyard.domain.options import parse_pairs

    rule = client().set_trust_rule(
        namespace, name, issuer, parse_pairs("claim", claim), audience, role
    )
    emit(rule, as_json, f"Saved {name}")


@trust.command("rm")
def remove_trust_rule(namespace: str, name: str, as_json: Json = False) -> None:
    client().remove_trust_rule(namespace, name)
    removed(name, as_json)
