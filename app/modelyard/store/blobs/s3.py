"""A store in an S3 bucket, using only what S3's clones have too."""

import base64
import hashlib
import zlib
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any
from urllib.parse import parse_qsl

from botocore.exceptions import BotoCoreError, ClientError, ReadTimeoutError

from modelyard.errors import InvalidSetup
from modelyard.store.blobs import s3_google
from modelyard.store.blobs.base import Entry, Parts, temporary_key
from modelyard.store.blobs.s3_client import (
    ATTEMPTS,
    Joined,
    connect,
    errors,
    speak_to_google,
    status,
)

_WORTH_A_CRC = 1 << 20  # It takes a quarter of the time of SHA-256, at each end.
_OPTIONS = {"encryption": "ServerSideEncryption", "kms_key": "SSEKMSKeyId"}


class S3Store:
    def __init__(self, location: str, timeout: float) -> None:
        """`location` is `bucket/prefix?options`."""
        path, _, query = location.partition("?")
        self._bucket, _, prefix = path.partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self._encryption = _encryption(query)
        self._s3 = connect(timeout)

    def put(self, key: str, parts: Parts, *, cache: bool = True) -> None:
        with errors():
            self._require_conditional_writes()
            if sum(map(len, parts)) < _WORTH_A_CRC or not self._checks_crcs:
                self._put_with_md5(key, b"".join(parts))
            else:
                crc = reduce(lambda crc, part: zlib.crc32(part, crc), parts, 0)
                self._put_with_crc(key, parts, crc)

    def create(self, key: str, data: bytes) -> bool:
        with errors():
            self._require_conditional_writes()
            return self._put_if_absent(key, data)

    def get(self, key: str) -> bytes | None:
        with errors():
            for attempt in range(1, ATTEMPTS + 1):
                try:
                    body = self._s3.get_object(**self._at(key))["Body"]
                except self._s3.exceptions.NoSuchKey:
                    break
                except ClientError as error:
                    if status(error) == 403 and not self._is_listed(key):
                        break
                    raise
                try:
                    return body.read()
                except BotoCoreError as error:  # boto3 does not retry a body that breaks off.
                    if attempt == ATTEMPTS or isinstance(error, ReadTimeoutError):
                        raise
        return None

    def size(self, key: str) -> int | None:
        with errors():
            try:
                return self._s3.head_object(**self._at(key))["ContentLength"]
            except ClientError as error:
                if status(error) == 404:
                    self._is_listed(key)  # HEAD does not say if the bucket is missing. This raises.
                elif status(error) != 403 or self._is_listed(key):
                    raise
                return None

    def delete(self, key: str) -> None:
        with errors():
            try:
                deleted = self._s3.delete_object(**self._at(key))
            except self._s3.exceptions.NoSuchKey:  # Google's answer, where S3 says nothing.
                return
            if deleted.get("DeleteMarker"):
                self._delete_versions(key, deleted.get("VersionId", "null"))

    def delete_replaced(self, key: str) -> None:
        with errors():
            if self._s3.head_object(**self._at(key)).get("VersionId", "null") != "null":
                self._delete_versions(key, "null")

    def list(self, prefix: str) -> Iterator[Entry]:
        with errors():
            pages = self._s3.get_paginator("list_objects_v2")
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix):
                for item in page.get("Contents", ()):
                    key = item["Key"].removeprefix(self._prefix)
                    yield Entry(key, item["Size"], item["LastModified"])

    def _at(self, key: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + key}

    def _is_listed(self, key: str) -> bool:
        """To one who may not list the whole bucket, S3 answers 403 for a key that is not there."""
        page = self._s3.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix + key, MaxKeys=1)
        return any(item["Key"] == self._prefix + key for item in page.get("Contents", ()))

    def _delete_versions(self, key: str, marker: str) -> None:
        """In a bucket with versioning, a delete only hides the object behind a marker."""
        pages = self._s3.get_paginator("list_object_versions")
        try:
            hidden = [
                version["VersionId"]
                for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix + key)
                for version in page.get("Versions", ())
                if version["Key"] == self._prefix + key and not version["IsLatest"]
            ]
            # The marker goes last, or the object would come back. A new object can take "null".
            for version_id in hidden if marker == "null" else (*hidden, marker):
                self._s3.delete_object(**self._at(key), VersionId=version_id)
        except ClientError as error:
            if status(error) not in (400, 403, 404):  # The bucket's policy or lock may keep them.
                raise

    def _require_conditional_writes(self) -> None:
        if not self._has_conditional_writes:
            raise InvalidSetup(
                "this S3 server has no conditional writes (If-None-Match), without which one "
                "version could replace another; upgrade it, or move to another store with "
                "`modelyard admin copy-store`"
            )

    @cached_property
    def _has_conditional_writes(self) -> bool:
        """Some clones refuse If-None-Match, and some ignore it."""
        key = temporary_key()
        if s3_google.answered(self._put_with_md5(key, b"probe")):
            speak_to_google(self._s3)
        try:
            return not self._put_if_absent(key, b"probe")
        except ClientError as error:
            if status(error) not in (400, 501):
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
                return status(error)
            return None

        try:
            return refusal(right) is None and refusal(right ^ 1) == 400
        finally:
            self.delete(key)

    # A bucket with Object Lock takes no upload without one of these two checksums.

    def _put_with_crc(self, key: str, parts: Parts, crc: int) -> None:
        self._put(key, Body=Joined(parts), ChecksumCRC32=base64.b64encode(crc.to_bytes(4)).decode())

    def _put_with_md5(self, key: str, data: bytes, **conditions: str) -> Any:
        md5 = hashlib.md5(data, usedforsecurity=False).digest()
        return self._put(key, Body=data, ContentMD5=base64.b64encode(md5).decode(), **conditions)

    def _put(self, key: str, **request: Any) -> Any:
        return self._s3.put_object(**self._at(key), **self._encryption, **request)

    def _put_if_absent(self, key: str, data: bytes, attempts: int = ATTEMPTS) -> bool:
        try:
            self._put_with_md5(key, data, IfNoneMatch="*")
        except ClientError as error:
            if status(error) == 412:
                return False
            if status(error) == 409 and attempts > 1:  # Another write to it was under way.
                return self._put_if_absent(key, data, attempts - 1)
            raise
        return True


def _encryption(query: str) -> dict[str, Any]:
    given = dict(parse_qsl(query, keep_blank_values=True))
    if not (given.keys() <= _OPTIONS.keys() and all(given.values())):
        raise InvalidSetup("after its '?', the storage URL takes only encryption= and kms_key=")
    if "kms_key" in given:
        given.setdefault("encryption", "aws:kms")
    return {_OPTIONS[name]: value for name, value in given.items()}
