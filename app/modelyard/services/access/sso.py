"""The authorization code flow of OpenID Connect, with PKCE.

State, nonce and verifier all come from one secret that the browser holds meanwhile, so any
replica can finish what another began.
"""

import base64
import hashlib
from typing import Any
from urllib.parse import quote, urlencode

from modelyard.domain.access import LONGEST_CLAIM, group_name
from modelyard.errors import NotFound, Unauthenticated, Unavailable
from modelyard.runtime.context import Context
from modelyard.services.access import sign_ins
from modelyard.services.access.identities import Person
from modelyard.services.access.tokens import hash_secret

Claims = dict[str, Any]

# The second is Entra ID's: the tenant has proved that it owns the address's domain.
_VERIFIED_CLAIMS = ("email_verified", "xms_edov")


def start(ctx: Context, secret: str, callback: str) -> str:
    """Where to send the browser."""
    state, nonce, verifier = _values(secret)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
    offers_groups = "groups" in _configuration(ctx).get("scopes_supported", ())
    asked = {
        "response_type": "code",
        "client_id": ctx.settings.oidc_client_id,
        "redirect_uri": callback,
        "scope": ctx.settings.oidc_scopes or "openid email profile" + " groups" * offers_groups,
        "state": state,
        "nonce": nonce,
        "code_challenge": challenge,
        "code_challenge_method": "S256",
    }
    url = _endpoint(ctx, "authorization")
    return f"{url}{'&' if '?' in url else '?'}{urlencode(asked)}"


def finish(ctx: Context, secret: str, callback: str, state: str, code: str) -> str:
    from modelyard.services.access import oidc  # Most servers never need its libraries.

    expected, nonce, verifier = _values(secret)
    if not secret or state != expected:
        raise Unauthenticated("this sign-in was begun in another browser, or too long ago")
    granted = _redeem(ctx, code=code, code_verifier=verifier, redirect_uri=callback)
    claims = oidc.verify(str(granted.get("id_token")), _configuration(ctx)["issuer"])
    if ctx.settings.oidc_client_id not in oidc.audiences(claims) or claims.get("nonce") != nonce:
        raise Unauthenticated("the identity provider's token is for another sign-in")
    more = _user_info(ctx, claims, str(granted.get("access_token")))
    return sign_ins.with_identity(ctx, _person(ctx, claims, more))


def _redeem(ctx: Context, **form: str) -> Claims:
    from modelyard.services.access import oidc

    client, headers = ctx.settings.oidc_client_id, {}
    secret = ctx.settings.oidc_client_secret and ctx.settings.oidc_client_secret.get_secret_value()
    methods = _configuration(ctx).get("token_endpoint_auth_methods_supported")
    if not secret:
        form["client_id"] = client
    elif methods and "client_secret_basic" not in methods:
        form |= {"client_id": client, "client_secret": secret}
    else:
        pair = f"{quote(client, safe='')}:{quote(secret, safe='')}"  # RFC 6749, section 2.3.1.
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    status, granted = oidc.ask(
        _endpoint(ctx, "token"), headers, form | {"grant_type": "authorization_code"}
    )
    if status != 200 or "error" in granted:
        cause = granted.get("error_description") or granted.get("error") or status
        raise Unauthenticated(f"the identity provider refused: {str(cause)[:300]}")
    return granted


def _user_info(ctx: Context, claims: Claims, access_token: str) -> Claims:
    """Some providers, such as Okta, leave out of the token what can be asked for there."""
    from modelyard.services.access import oidc

    url = _configuration(ctx).get("userinfo_endpoint")
    if not url or {"email", "email_verified", ctx.settings.oidc_groups_claim} <= claims.keys():
        return {}
    status, found = oidc.ask(str(url), {"Authorization": f"Bearer {access_token}"})
    if status != 200:  # Not every client may ask. The token's own claims still hold.
        return {}
    if found.get("sub") != claims["sub"]:
        raise Unauthenticated("the identity provider described another person than it signed in")
    return found


def _person(ctx: Context, claims: Claims, more: Claims) -> Person:
    known = more | claims
    listed = known.get(ctx.settings.oidc_groups_claim)
    names: list[Any] = listed if isinstance(listed, list) else [listed]
    if not _is_text(claims["sub"]):
        raise Unauthenticated("the identity provider gave no usable subject")
    return Person(
        issuer=str(ctx.settings.oidc_issuer).rstrip("/"),
        subject=claims["sub"],
        email=_verified_email(claims) or _verified_email(more),
        groups=sorted({group_name(name) for name in names if _is_text(name)}),
        called=str(known.get("preferred_username") or known.get("email") or known.get("name", "")),
    )


def _verified_email(claims: Claims) -> str | None:
    """The address, and the word for it, must come from the same answer."""
    email: Any = claims.get("email")
    if not (_is_text(email) and any(claims.get(c) in (True, "true") for c in _VERIFIED_CLAIMS)):
        return None
    # Unicode has letters that fold to ASCII ones, and they are other people's addresses.
    return str(email.lower() if email.isascii() else email)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= LONGEST_CLAIM and value.isprintable()


def _values(secret: str) -> list[str]:
    return [hash_secret(f"{use} {secret}") for use in ("state", "nonce", "verifier")]


def _configuration(ctx: Context) -> Claims:
    from modelyard.services.access import oidc

    if not ctx.settings.oidc_issuer:
        raise NotFound("single sign-on is not set up")
    return oidc.provider(ctx.settings.oidc_issuer).configuration


def _endpoint(ctx: Context, kind: str) -> str:
    if not (url := _configuration(ctx).get(f"{kind}_endpoint")):
        raise Unavailable(f"the identity provider names no {kind} endpoint")
    return str(url)
