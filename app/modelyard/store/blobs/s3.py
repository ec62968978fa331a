"""A store in an S3 bucket, using only what S3's clones have too."""

import base64
import io
import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, reduce
from itertools import accumulate
from typing import IO, Any, cast

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ReadTimeoutError

from modelyard.errors import StorageFull, Unavailable
from modelyard.store.blobs.base import Entry, Parts, temporary_key

_CONFIG = Config(
    # Several clones reject or ignore the CRC trailer that boto3 adds by default. The server
    # verifies each upload by its signed SHA-256 instead, or by a CRC if it is seen to check that.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
    signature_version="s3v4",
    s3={"payload_signing_enabled": True},
    retries={"mode": "standard", "total_max_attempts": 3},
    max_pool_connections=64,
)
_FULL = ("XMinioStorageFull", "QuotaExceeded", "InsufficientStorage")
_ATTEMPTS = 3
_WORTH_A_CRC = 1 << 20  # It takes a quarter of the time of SHA-256, at each end.
_UNSIGNED = Config(s3={"payload_signing_enabled": False})


class S3Store:
    def __init__(self, bucket: str, prefix: str, timeout: float) -> None:
        self._bucket = bucket
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        with _errors():
            waits = Config(connect_timeout=min(3, timeout), read_timeout=timeout)
            self._s3 = boto3.Session().client("s3", config=_CONFIG.merge(waits))
        self._s3.meta.events.register_first("needs-retry.s3", _give_up_on_silence)  # type: ignore[arg-type]
        self._s3.meta.events.register("before-call.s3.PutObject", _sign_only_the_crc)

    def put(self, key: str, parts: Parts, *, cache: bool = True) -> None:
        with _errors():
            if sum(map(len, parts)) < _WORTH_A_CRC or not self._checks_crcs:
                self._s3.put_object(
                    Bucket=self._bucket, Key=self._prefix + key, Body=b"".join(parts)
                )
            else:
                crc = reduce(lambda crc, part: zlib.crc32(part, crc), parts, 0)
                self._put_with_crc(key, parts, crc)

    def create(self, key: str, data: bytes) -> bool:
        with _errors():
            if self._has_conditional_writes:
                return self._put_if_absent(key, data)
        if self.get(key) is not None:
            return False
        self.put(key, [data])
        return True

    def get(self, key: str) -> bytes | None:
        with _errors():
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    body = self._s3.get_object(Bucket=self._bucket, Key=self._prefix + key)["Body"]
                except self._s3.exceptions.NoSuchKey:
                    break
                try:
                    return body.read()
                except BotoCoreError as error:  # boto3 does not retry a body that breaks off.
                    if attempt == _ATTEMPTS or isinstance(error, ReadTimeoutError):
                        raise
        return None

    def size(self, key: str) -> int | None:
        with _errors():
            try:
                return self._s3.head_object(Bucket=self._bucket, Key=self._prefix + key)[
                    "ContentLength"
                ]
            except ClientError as error:
                if _status(error) != 404:
                    raise
                self._s3.head_bucket(Bucket=self._bucket)  # HEAD does not say which is missing.
                return None

    def delete(self, key: str) -> None:
        with _errors():
            self._s3.delete_object(Bucket=self._bucket, Key=self._prefix + key)

    def list(self, prefix: str) -> Iterator[Entry]:
        with _errors():
            pages = self._s3.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix):
                for item in page.get("Contents", ()):
                    key = item["Key"].removeprefix(self._prefix)
                    yield Entry(key, item["Size"], item["LastModified"])

    @cached_property
    def _has_conditional_writes(self) -> bool:
        """Some clones refuse If-None-Match, and some ignore it."""
        key = temporary_key()
        try:
            self._put_if_absent(key, b"probe")
            return not self._put_if_absent(key, b"probe")
        except ClientError as error:
            if _status(error) not in (400, 501):
                raise
            return False
        finally:
            self.delete(key)

    @cached_property
    def _checks_crcs(self) -> bool:
        """Some clones refuse a CRC, and some ignore it."""
        key, right = temporary_key(), zlib.crc32(b"probe")

        def refusal(crc: int) -> int | None:
            try:
                self._put_with_crc(key, [b"probe"], crc)
            except ClientError as error:  # If it is an outage, the upload itself will say so.
                return _status(error)
            return None

        try:
            return refusal(right) is None and refusal(right ^ 1) == 400
        finally:
            self.delete(key)

    def _put_with_crc(self, key: str, parts: Parts, crc: int) -> None:
        self._s3.put_object(
            Bucket=self._bucket,
            Key=self._prefix + key,
            Body=cast(IO[bytes], _Joined(parts)),
            ChecksumCRC32=base64.b64encode(crc.to_bytes(4)).decode(),
        )

    def _put_if_absent(self, key: str, data: bytes, attempts: int = _ATTEMPTS) -> bool:
        try:
            self._s3.put_object(
                Bucket=self._bucket, Key=self._prefix + key, Body=data, IfNoneMatch="*"
            )
        except ClientError as error:
            if _status(error) == 412:
                return False
            if _status(error) == 409 and attempts > 1:  # Another write to it was under way.
                return self._put_if_absent(key, data, attempts - 1)
            raise
        return True


class _Joined(io.RawIOBase):
    """The parts as a file that reads out views, so that nothing is copied."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._position = [memoryview(part) for part in (*parts, b"")], 0
        self._starts = [0, *accumulate(map(len, parts))]

    def read(self, size: int = -1) -> Any:
        if size < 0:
            return b"".join(iter(lambda: self.read(_WORTH_A_CRC), b""))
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
    return False if isinstance(caught_exception, ReadTimeoutError) else None


def _status(error: ClientError) -> int | None:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code")
        if code in _FULL or _status(error) == 507:
            raise StorageFull("the S3 store is full") from error
        raise Unavailable(f"the S3 store answered {code}") from error
    except BotoCoreError as error:
        raise Unavailable(f"the S3 store cannot be reached ({type(error).__name__})") from error
