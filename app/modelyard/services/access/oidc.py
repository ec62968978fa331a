"""Verifies OpenID Connect tokens against the keys that their issuer publishes."""

import time
from typing import Any, NamedTuple

import httpx
import jwt

from modelyard.errors import Unauthenticated, Unavailable

LEEWAY_SECONDS = 60

_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"]
_KEEP_SECONDS = 600
_REFRESH_SECONDS = 10  # An unknown key may be new, but must not have us fetch for every request.


class Provider(NamedTuple):
    configuration: dict[str, Any]
    keys: list[jwt.PyJWK]
    fetched: float


_providers: dict[str, Provider] = {}
_silent_until: dict[str, float] = {}


def provider(issuer: str, max_age: float = _KEEP_SECONDS) -> Provider:
    issuer = issuer.rstrip("/")  # Anyone can send another spelling.
    known = _providers.get(issuer)
    if known and time.monotonic() - known.fetched < max_age:
        return known
    failure = Unavailable(f"the keys of the issuer {issuer} cannot be fetched")
    if time.monotonic() < _silent_until.get(issuer, 0):
        raise failure
    try:
        with httpx.Client(timeout=5) as http:
            discovery = f"{issuer}/.well-known/openid-configuration"
            configuration = http.get(discovery).raise_for_status().json()
            published = http.get(configuration["jwks_uri"]).raise_for_status().json()
        keys = jwt.PyJWKSet.from_dict(published).keys
    except (
        httpx.HTTPError,
        httpx.InvalidURL,
        jwt.PyJWTError,
        ValueError,
        KeyError,
        TypeError,
    ) as error:
        if isinstance(error, httpx.TimeoutException):  # Each request would hold a thread as long.
            _silent_until[issuer] = time.monotonic() + _REFRESH_SECONDS
        raise failure from error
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
