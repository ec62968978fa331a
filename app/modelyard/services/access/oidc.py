"""Verifies OpenID Connect tokens against the keys that their issuer publishes."""

import json
import math
import time
from typing import Any, NamedTuple
from urllib.parse import urlencode

import jwt

from modelyard.errors import Unauthenticated, Unavailable
from modelyard.network import Network, NoAnswer

LEEWAY_SECONDS = 60

_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"]
_KEEP_SECONDS = 600
_REFRESH_SECONDS = 10  # An unknown key may be new, but must not have us fetch for every request.


class Provider(NamedTuple):
    configuration: dict[str, Any]
    keys: list[jwt.PyJWK]
    fetched: float


_network = Network(read_seconds=5)
_providers: dict[str, Provider] = {}
_silent_until: dict[str, float] = {}


def ask(
    url: str, headers: dict[str, str] | None = None, form: dict[str, str] | None = None
) -> tuple[int, dict[str, Any]]:
    """An issuer's status and JSON, if it grants or refuses. A form is sent by POST."""
    sent = {"Accept": "application/json", **(headers or {})}
    method, body = "GET", None
    if form:
        method, body = "POST", urlencode(form).encode()
        sent["Content-Type"] = "application/x-www-form-urlencoded"
    try:
        answer = _network.request(method, url, body, sent)
    except NoAnswer as error:
        raise Unavailable(error.detail) from error
    if answer.status not in (200, 400, 401, 403):
        raise Unavailable(f"the issuer answered {answer.status} at {url}")
    try:
        return answer.status, dict(json.loads(answer.data))
    except (ValueError, TypeError):
        if answer.status == 200:
            raise Unavailable(f"the issuer gave no JSON at {url}") from None
        return answer.status, {}


def provider(issuer: str, max_age: float = _KEEP_SECONDS) -> Provider:
    issuer = issuer.rstrip("/")  # Anyone can send another spelling.
    known = _providers.get(issuer)
    if known and time.monotonic() - known.fetched < max_age:
        return known
    began = time.monotonic()
    if began < _silent_until.get(issuer, -math.inf):
        raise Unavailable(f"the issuer {issuer} is not answering")
    try:
        _, configuration = ask(f"{issuer}/.well-known/openid-configuration")
        _, published = ask(configuration["jwks_uri"])
        keys = jwt.PyJWKSet.from_dict(published).keys
    except Unavailable:
        if time.monotonic() - began > 1:  # Each request would hold a thread as long.
            _silent_until[issuer] = time.monotonic() + _REFRESH_SECONDS
        raise
    except (jwt.PyJWTError, ValueError, KeyError, TypeError) as error:
        raise Unavailable(f"the issuer {issuer} publishes no keys") from error
    _providers[issuer] = Provider(configuration, keys, time.monotonic())
    return _providers[issuer]


def claimed_issuer(token: str) -> str:
    try:
        return str(jwt.decode(token, options={"verify_signature": False}).get("iss", ""))
    except (jwt.PyJWTError, ValueError, RecursionError):
        raise Unauthenticated("this is not an OIDC token") from None


def verify(token: str, issuer: str) -> dict[str, Any]:
    """The token's claims. Whom it is meant for is the caller's to check, with `audiences`."""
    try:
        key_id = jwt.get_unverified_header(token).get("kid")
        for max_age in (_KEEP_SECONDS, _REFRESH_SECONDS):
            for key in provider(issuer, max_age).keys:
                if key.key_id == key_id and key.key_type != "oct":
                    options: Any = {"require": ["exp", "sub", "aud"], "verify_aud": False}
                    return jwt.decode(
                        token, key.key, _ALGORITHMS, options, issuer=issuer, leeway=LEEWAY_SECONDS
                    )
    except (jwt.PyJWTError, TypeError, ValueError) as error:
        raise Unauthenticated(f"the OIDC token is not valid: {error}") from None
    raise Unauthenticated("the OIDC token is signed with a key that its issuer does not publish")


def audiences(claims: dict[str, Any]) -> list[Any]:
    return claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
