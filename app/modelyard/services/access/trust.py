"""CI jobs exchange their OIDC tokens for short-lived tokens of one namespace."""

import fnmatch
import json
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from modelyard.catalog import events, namespaces, trust, users
from modelyard.domain.access import Actor, Issuer, NewToken, Role, TrustRule
from modelyard.domain.clock import now
from modelyard.domain.paging import Page, Window
from modelyard.errors import Forbidden, InvalidRequest, NotFound, Unauthenticated
from modelyard.runtime.context import Context
from modelyard.services.access import permissions, tokens
from modelyard.services.access.namespaces import ensure_namespace

# A job of GitLab has one OIDC token, good for as long as the job may run. Ours lasts as long.
SHORTEST_LOGIN, LONGEST_LOGIN = timedelta(hours=1), timedelta(hours=24)

# Other claims, such as the branch, are the same for many customers of a public issuer.
_OWNER_CLAIMS = frozenset(
    {"sub", "email", "repository", "repository_id", "repository_owner", "repository_owner_id"}
    | {"workflow_ref", "project_path", "project_id", "namespace_path", "namespace_id"}
)


def check_issuer_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost")
        if parts.hostname and (parts.scheme == "https" or local):
            return url
    except ValueError:
        pass
    raise InvalidRequest("an issuer's URL must start with https://")


def set_issuer(ctx: Context, actor: Actor, issuer: Issuer) -> Issuer:
    actor.require_admin()
    check_issuer_url(issuer.url)
    with ctx.db.write() as tx:
        trust.set_issuer(tx, issuer)
        events.record(tx, "issuer.set", actor.name, **asdict(issuer))
    return issuer


def remove_issuer(ctx: Context, actor: Actor, name: str) -> None:
    actor.require_admin()
    with ctx.db.write() as tx:
        if not trust.remove_issuer(tx, name):
            raise NotFound(f"there is no issuer {name}", missing="issuer")
        events.record(tx, "issuer.removed", actor.name, name=name)


def list_issuers(ctx: Context, actor: Actor, window: Window) -> Page[Issuer]:
    with ctx.db.read() as db:
        if not actor.is_admin and namespaces.scope(db, actor, Role.MAINTAINER) == {}:
            raise Forbidden("this takes the role maintainer in some namespace")
        return trust.issuer_page(db, window)


def set_rule(ctx: Context, actor: Actor, namespace: str, rule: TrustRule) -> TrustRule:
    with ctx.db.write() as tx:
        namespace_id, _ = ensure_namespace(tx, actor, namespace, Role.MAINTAINER)
        if not any(_names_an_owner(*claim) for claim in rule.claims.items()):
            raise InvalidRequest(
                "the rule would trust other people's jobs: add a claim that names yours, such as "
                "sub, repository or project_path, with no * before its first '/'"
            )
        if rule.issuer not in trust.all_issuers(tx):
            raise NotFound(
                f"there is no issuer {rule.issuer}; an admin can add it", missing="issuer"
            )
        account = users.save(tx, _account(namespace, rule.name), kind="service", admin=False)
        users.set_member(tx, namespace_id, account, rule.role)
        trust.set_rule(tx, namespace_id, account, rule)
        events.record(tx, "trust_rule.set", actor.name, namespace, **asdict(rule))
    return rule


def remove_rule(ctx: Context, actor: Actor, namespace: str, name: str) -> None:
    """That also revokes the tokens that were given out under it."""
    with ctx.db.write() as tx:
        permissions.require(tx, actor, Role.MAINTAINER, namespace)
        if (account := users.find_id(tx, _account(namespace, name))) is None:
            raise NotFound(f"{namespace} has no trust rule {name}", missing="trust rule")
        users.remove(tx, account)
        events.record(tx, "trust_rule.removed", actor.name, namespace, name=name)


def list_rules(ctx: Context, actor: Actor, namespace: str) -> list[TrustRule]:
    with ctx.db.read() as db:
        return trust.rules(db, permissions.namespace_id(db, actor, Role.MAINTAINER, namespace))


def exchange(ctx: Context, namespace: str, assertion: str) -> NewToken:
    from modelyard.services.access import oidc  # Its libraries are loaded only where OIDC is used.

    url = oidc.claimed_issuer(assertion)
    with ctx.db.read() as db:
        issuers = [
            name for name, at in trust.all_issuers(db).items() if at.rstrip("/") == url.rstrip("/")
        ]
    if not issuers:
        raise Unauthenticated(f"the issuer {url[:200]!r} is not one that this server trusts")
    claims = oidc.verify(assertion, url)
    # The signature is left out: one token can have several that are valid.
    digest = tokens.hash_secret(assertion.rpartition(".")[0])
    expiry = datetime.fromtimestamp(min(int(claims["exp"]), 2**32) + 2 * oidc.LEEWAY_SECONDS, UTC)

    with ctx.db.write() as tx:
        found = namespaces.find(tx, namespace)
        matching = [
            rule
            for rule in (trust.rules(tx, found[0]) if found else ())
            if rule.issuer in issuers
            and rule.audience in oidc.audiences(claims)
            and all(_matches(claims.get(name), pattern) for name, pattern in rule.claims.items())
        ]
        if not matching:
            raise Forbidden(
                f"no trust rule of {namespace} matches this token's audience and claims"
            )
        if not trust.use_once(tx, digest, expiry):
            raise Unauthenticated("this OIDC token was used before; ask its issuer for a new one")
        rule = max(matching, key=lambda each: list(Role).index(each.role))
        account = _account(namespace, rule.name)
        user_id = users.find_id(tx, account) or 0
        lifetime = min(max(expiry - now(), SHORTEST_LOGIN), LONGEST_LOGIN)
        token = tokens.issue(tx, user_id, "oidc", namespace, rule.role, now() + lifetime)
        events.record(tx, "token.exchanged", account, namespace, subject=claims["sub"])
    return token


def _account(namespace: str, rule: str) -> str:
    return f"ci:{namespace}/{rule}"


def _names_an_owner(claim: str, pattern: str) -> bool:
    owner = pattern.partition("/")[0]
    return claim in _OWNER_CLAIMS and bool(owner) and "*" not in owner


def _matches(value: Any, pattern: str) -> bool:
    text = value if isinstance(value, str) else json.dumps(value)
    only_stars = pattern.replace("[", "[[]").replace("?", "[?]")
    return value is not None and fnmatch.fnmatchcase(text, only_stars)
