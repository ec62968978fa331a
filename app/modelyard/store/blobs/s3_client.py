"""A boto3 client that waits on progress, and whose errors are ours."""

import io
import socket
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import boto3
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectionClosedError,
    ConnectTimeoutError,
    ReadTimeoutError,
)

from modelyard.errors import StorageFull, Unavailable
from modelyard.store.blobs import s3_google
from modelyard.store.blobs.base import Parts

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

ATTEMPTS = 3

_CONFIG = Config(
    # Several clones reject or ignore the CRC trailer that boto3 adds by default. The server
    # verifies each upload by its signed SHA-256 instead, or by a CRC if it is seen to check that.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
    signature_version="s3v4",
    s3={"payload_signing_enabled": True},
    retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
    max_pool_connections=64,
)
_UNSIGNED = Config(s3={"payload_signing_enabled": False})
_FULL = ("XMinioStorageFull", "QuotaExceeded", "InsufficientStorage")
_UNSENT_BYTES = 128 << 10


def connect(timeout: float) -> "S3Client":
    # urllib3 gives each block of a body the connect timeout.
    waits = Config(connect_timeout=timeout, read_timeout=timeout)
    with errors():
        client = boto3.Session().client("s3", config=_CONFIG.merge(waits))
    client.meta.events.register_first("needs-retry.s3", _give_up_on_silence)  # type: ignore[arg-type]
    client.meta.events.register("before-call.s3.PutObject", _sign_only_the_crc)
    # Or the kernel would take megabytes at once, and a slow link would look silent meanwhile.
    client._endpoint.http_session._socket_options.append(  # type: ignore[attr-defined]
        (socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    )
    return client


def speak_to_google(client: "S3Client") -> None:
    translate = partial(s3_google.translate, client._get_credentials())  # type: ignore[attr-defined]
    client.meta.events.register_last("request-created.s3", translate, "google")


class Joined(io.RawIOBase):
    """The parts as a file that reads out views, so that nothing is copied."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._position = [memoryview(part) for part in (*parts, b"")], 0
        self._starts = [0, *accumulate(map(len, parts))]

    def read(self, size: int = -1) -> Any:
        if size < 0:
            return b"".join(iter(lambda: self.read(self._starts[-1]), b""))
        index = bisect_right(self._starts, self._position) - 1
        piece = self._parts[index][self._position - self._starts[index] :][:size]
        self._position += len(piece)
        return piece

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._starts[-1])[whence]
        return self._position


def _sign_only_the_crc(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
    if "x-amz-checksum-crc32" in params["headers"]:
        context["client_config"] = context["client_config"].merge(_UNSIGNED)


def _give_up_on_silence(caught_exception: Exception | None, **_: object) -> bool | None:
    """Waiting out a hung store three times would hang our own callers."""
    if isinstance(caught_exception, ConnectionClosedError):  # So a body that stalls is reported.
        causes = caught_exception.kwargs["error"].args
        return False if any(isinstance(cause, TimeoutError) for cause in causes) else None
    return False if isinstance(caught_exception, ReadTimeoutError | ConnectTimeoutError) else None


def status(error: ClientError) -> int | None:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")


@contextmanager
def errors() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code")
        if code in _FULL or status(error) == 507:
            raise StorageFull("the S3 store is full") from error
        raise Unavailable(f"the S3 store answered {code} to {error.operation_name}") from error
    except BotoCoreError as error:
        raise Unavailable(f"the S3 store cannot be reached ({type(error).__name__})") from error
