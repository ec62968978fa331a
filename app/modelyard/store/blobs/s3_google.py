"""Conditional writes for Google Cloud Storage, whose S3 interface ignores If-None-Match.

Google has a header of its own for that, but refuses it beside any x-amz header. So such a request
is signed again in Google's form of the same algorithm.
"""

import hmac
from functools import reduce
from hashlib import sha256
from typing import Any

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest

_ALGORITHM = "GOOG4-HMAC-SHA256"


def answered(response: Any) -> bool:
    return "x-goog-generation" in response["ResponseMetadata"]["HTTPHeaders"]


def translate(credentials: Any, request: AWSRequest, **_: object) -> None:
    """A handler for requests that boto3 has signed."""
    headers = request.headers
    if "If-None-Match" not in headers:
        return
    del headers["If-None-Match"], headers["Authorization"]
    headers["x-goog-if-generation-match"] = "0"
    for name, value in list(headers.items()):
        if name.lower().startswith("x-amz-"):
            del headers[name]
            headers[name.lower().replace("x-amz-", "x-goog-", 1)] = value

    key, time = credentials.get_frozen_credentials(), headers["x-goog-date"]
    scope = [time[:8], "auto", "storage", "goog4_request"]
    amazon = S3SigV4Auth(key, "s3", "auto")
    # The last line is the body's hash, which must be the one in the header.
    canonical = amazon.canonical_request(request).rpartition("\n")[0]
    canonical += f"\n{headers['x-goog-content-sha256']}"
    statement = "\n".join(
        [_ALGORITHM, time, "/".join(scope), sha256(canonical.encode()).hexdigest()]
    )
    signature = reduce(
        lambda secret, text: hmac.digest(secret, text.encode(), "sha256"),
        [*scope, statement],
        f"GOOG4{key.secret_key}".encode(),
    )
    signed = amazon.signed_headers(amazon.headers_to_sign(request))
    headers["Authorization"] = (
        f"{_ALGORITHM} Credential={key.access_key}/{'/'.join(scope)}, "
        f"SignedHeaders={signed}, Signature={signature.hex()}"
    )
