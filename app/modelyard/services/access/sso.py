"""The authorization code flow of OpenID Connect, with PKCE.

State, nonce and verifier all come from one secret that the browser holds meanwhile, so any
replica can finish what another began.
"""

from typing import Any

from modelyard.errors import NotFound, Unauthenticated, Unavailable
from modelyard.runtime.context import Context
from modelyard.services.access import sign_ins
from modelyard.services.access.tokens import hash_secret


def start(ctx: Context, secret: str, callback: str) -> str:
    """Where to send the browser."""
    state, nonce, verifier = _values(secret)
    with _client(ctx, callback) as client:
        url, _ = client.create_authorization_url(
            _endpoint(ctx, "authorization"), state, verifier, nonce=nonce
        )
    return str(url)


def finish(ctx: Context, secret: str, callback: str, state: str, code: str) -> str:
    import httpx
    from authlib.common.errors import AuthlibBaseError

    from modelyard.services.access import oidc

    expected, nonce, verifier = _values(secret)
    if not secret or state != expected:
        raise Unauthenticated("this sign-in was begun in another browser, or too long ago")
    try:
        with _client(ctx, callback) as client:
            granted = client.fetch_token(_endpoint(ctx, "token"), code=code, code_verifier=verifier)
    except AuthlibBaseError as error:
        raise Unauthenticated(f"the identity provider refused: {error}") from None
    except (httpx.HTTPError, ValueError) as error:
        raise Unavailable("the identity provider is not answering") from error
    claims = oidc.verify(str(granted.get("id_token")), _configuration(ctx)["issuer"])
    if ctx.settings.oidc_client_id not in oidc.audiences(claims) or claims.get("nonce") != nonce:
        raise Unauthenticated("the identity provider's token is for another sign-in")
    if claims.get("email_verified") not in (True, "true"):
        raise Unauthenticated("the identity provider gave no verified email address")
    return sign_ins.with_email(ctx, str(claims.get("email")))


def _values(secret: str) -> list[str]:
    return [hash_secret(f"{use} {secret}") for use in ("state", "nonce", "verifier")]


def _configuration(ctx: Context) -> dict[str, Any]:
    from modelyard.services.access import oidc

    if not ctx.settings.oidc_issuer:
        raise NotFound("single sign-on is not set up")
    return oidc.provider(ctx.settings.oidc_issuer).configuration


def _endpoint(ctx: Context, kind: str) -> str:
    if not (url := _configuration(ctx).get(f"{kind}_endpoint")):
        raise Unavailable(f"the identity provider names no {kind} endpoint")
    return str(url)


def _client(ctx: Context, callback: str) -> Any:
    from authlib.integrations.httpx_client import OAuth2Client  # Most servers never need it.

    secret = ctx.settings.oidc_client_secret
    return OAuth2Client(
        ctx.settings.oidc_client_id,
        secret.get_secret_value() if secret else None,
        scope="openid email",
        redirect_uri=callback,
        code_challenge_method="S256",
        timeout=10,
    )
