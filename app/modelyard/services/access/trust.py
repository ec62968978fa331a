"""CI jobs exchange their OIDC tokens for short-lived tokens of one namespace."""

import fnmatch
import json
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from modelyard.catalog import events, namespaces, trust, users
from modelyard.catalog.database import Connection
from modelyard.domain.access import Actor, Issuer, NewToken, Role, TrustRule
from modelyard.domain.clock import now
from modelyard.domain.paging import Page, Window
from modelyard.domain.preconditions import UNCONDITIONAL, Precondition
from modelyard.errors import Forbidden, InvalidRequest, NotFound, Unauthenticated
from modelyard.runtime.context import Context
from modelyard.services.access import permissions, tokens
from modelyard.services.access.changes import changing_access
from modelyard.services.access.users import find_user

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


def set_issuer(
    ctx: Context, actor: Actor, issuer: Issuer, expected: Precondition = UNCONDITIONAL
) -> Issuer:
    actor.require_admin()
    check_issuer_url(issuer.url)
    with changing_access(ctx, actor) as tx:
        present = trust.all_issuers(tx).get(issuer.name)
        expected.check(f"the issuer {issuer.name}", present)
        if present != issuer:
            _end_logins(tx, actor.name, *trust.accounts_trusting(tx, issuer.name))
        trust.set_issuer(tx, issuer)
        events.record(tx, "issuer.set", actor.name, **asdict(issuer))
    return issuer


def remove_issuer(
    ctx: Context, actor: Actor, name: str, expected: Precondition = UNCONDITIONAL
) -> None:
    actor.require_admin()
    with changing_access(ctx, actor) as tx:
        expected.check(f"the issuer {name}", trust.all_issuers(tx).get(name))
        _end_logins(tx, actor.name, *trust.accounts_trusting(tx, _issuer(tx, name).name))
        trust.remove_issuer(tx, name)
        events.record(tx, "issuer.removed", actor.name, name=name)


def get_issuer(ctx: Context, actor: Actor, name: str) -> Issuer:
    with ctx.db.read() as db:
        _require_some_maintainer(db, actor)
        return _issuer(db, name)


def list_issuers(ctx: Context, actor: Actor, window: Window) -> Page[Issuer]:
    with ctx.db.read() as db:
        _require_some_maintainer(db, actor)
        return trust.issuer_page(db, window)


def _require_some_maintainer(db: Connection, actor: Actor) -> None:
    if not actor.is_admin and namespaces.scope(db, actor, Role.MAINTAINER) == {}:
        raise Forbidden("this takes the role maintainer in some namespace")


def _issuer(db: Connection, name: str) -> Issuer:
    if found := trust.all_issuers(db).get(name):
        return found
    raise NotFound(f"there is no issuer {name}; an admin can add it", missing="issuer")


def set_rule(
    ctx: Context,
    actor: Actor,
    namespace: str,
    rule: TrustRule,
    expected: Precondition = UNCONDITIONAL,
) -> TrustRule:
    with changing_access(ctx, actor) as tx:
        namespace_id = permissions.namespace_id(tx, actor, Role.MAINTAINER, namespace)
        present = _find_rule(tx, namespace_id, rule.name)
        expected.check(f"the trust rule {rule.name}", present)
        if not any(_names_an_owner(*claim) for claim in rule.claims.items()):
            raise InvalidRequest(
                "the rule would trust other people's jobs: add a claim that names yours, such as "
                "sub, repository or project_path, with no * before its first '/'"
            )
        _issuer(tx, rule.issuer)
        account = _account(namespace, rule.name)
        if present != rule:
            _end_logins(tx, actor.name, account)
        user_id = users.save(tx, account, kind="service", admin=False)
        users.set_member(tx, namespace_id, user_id, rule.role)
        trust.set_rule(tx, namespace_id, user_id, rule)
        events.record(tx, "trust_rule.set", actor.name, namespace, user=account, **asdict(rule))
    return rule


def remove_rule(
    ctx: Context, actor: Actor, namespace: str, name: str, expected: Precondition = UNCONDITIONAL
) -> None:
    with changing_access(ctx, actor) as tx:
        namespace_id = permissions.namespace_id(tx, actor, Role.MAINTAINER, namespace)
        present = _find_rule(tx, namespace_id, name)
        expected.check(f"the trust rule {name}", present)
        if present is None:
            raise _no_rule(namespace, name)
        drop_rule(tx, actor.name, namespace, name)


def drop_rule(tx: Connection, by: str, namespace: str, name: str) -> None:
    account = _account(namespace, name)
    _end_logins(tx, by, account)
    users.remove(tx, find_user(tx, account))
    events.record(tx, "trust_rule.removed", by, namespace, user=account, name=name)


def _end_logins(tx: Connection, by: str, *accounts: str) -> None:
    for account in accounts:
        tokens.end(tx, by, users.tokens_of(tx, account))


def get_rule(ctx: Context, actor: Actor, namespace: str, name: str) -> TrustRule:
    with ctx.db.read() as db:
        namespace_id = permissions.namespace_id(db, actor, Role.MAINTAINER, namespace)
        if rule := _find_rule(db, namespace_id, name):
            return rule
    raise _no_rule(namespace, name)


def _find_rule(db: Connection, namespace_id: int, name: str) -> TrustRule | None:
    return next((rule for rule in trust.rules(db, namespace_id) if rule.name == name), None)


def _no_rule(namespace: str, name: str) -> NotFound:
    return NotFound(f"{namespace} has no trust rule {name}", missing="trust rule")


def list_rules(ctx: Context, actor: Actor, namespace: str) -> list[TrustRule]:
    with ctx.db.read() as db:
        return trust.rules(db, permissions.namespace_id(db, actor, Role.MAINTAINER, namespace))


def exchange(ctx: Context, namespace: str, assertion: str) -> NewToken:
    from modelyard.services.access import oidc  # Its libraries are loaded only where OIDC is used.

    url = oidc.claimed_issuer(assertion)
    with ctx.db.read() as db:
        trusted = _issuers_at(db, url)
    if not trusted:
        raise Unauthenticated(f"the issuer {url[:200]!r} is not one that this server trusts")
    claims = oidc.verify(assertion, url)
    # The signature is left out: one token can have several that are valid.
    digest = tokens.hash_secret(f"{namespace} {assertion.rpartition('.')[0]}")
    expiry = datetime.fromtimestamp(min(int(claims["exp"]), 2**32) + 2 * oidc.LEEWAY_SECONDS, UTC)

    with ctx.db.write() as tx:
        users.lock(tx)
        found, trusted = namespaces.find(tx, namespace), _issuers_at(tx, url)
        matching = [
            rule
            for rule in (trust.rules(tx, found.id) if found else ())
            if rule.issuer in trusted
            and rule.audience in oidc.audiences(claims)
            and _admits(rule, claims)
        ]
        if not matching:
            raise Forbidden(
                f"no trust rule of {namespace} matches this token's audience and claims"
            )
        if not trust.use_once(tx, digest, expiry):
            raise Unauthenticated(f"this OIDC token was used before in {namespace}; get a new one")
        rule = max(matching, key=lambda each: each.role.rank)
        account = _account(namespace, rule.name)
        until = now() + min(max(expiry - now(), SHORTEST_LOGIN), LONGEST_LOGIN)
        token = tokens.issue(
            tx,
            find_user(tx, account),
            "oidc",
            namespace=namespace,
            role=rule.role,
            expires_at=until,
        )
        events.record(
            tx, "token.exchanged", account, namespace, user=account, subject=claims["sub"]
        )
    return token


def _issuers_at(db: Connection, url: str) -> set[str]:
    known = trust.all_issuers(db).values()
    return {issuer.name for issuer in known if issuer.url.rstrip("/") == url.rstrip("/")}


def _account(namespace: str, rule: str) -> str:
    return f"ci:{namespace}/{rule}"


def _names_an_owner(claim: str, pattern: str) -> bool:
    owner = pattern.partition("/")[0]
    return claim in _OWNER_CLAIMS and bool(owner) and "*" not in owner


def _admits(rule: TrustRule, claims: dict[str, Any]) -> bool:
    # GitLab's `ref` is a bare name, and any developer can give a tag the name of a branch.
    ref = rule.claims.get("ref", "*")
    ambiguous = ref != "*" and not ref.startswith("refs/") and "ref_type" not in rule.claims
    unprotected_tag = claims.get("ref_type") == "tag" and not _matches(
        claims.get("ref_protected"), "true"
    )
    return not (ambiguous and unprotected_tag) and all(
        _matches(claims.get(name), pattern) for name, pattern in rule.claims.items()
    )


def _matches(value: Any, pattern: str) -> bool:
    text = value if isinstance(value, str) else json.dumps(value)
    only_stars = pattern.replace("[", "[[]").replace("?", "[?]")
    return value is not None and fnmatch.fnmatchcase(text, only_stars)
