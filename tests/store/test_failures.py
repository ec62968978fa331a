import os
import shutil
from pathlib import Path

import pytest
from botocore.awsrequest import AWSResponse

from modelyard.errors import InvalidSetup, Unavailable
from modelyard.store.blobs import open_store


@pytest.fixture
def s3(minio, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.url)
    return open_store(minio.new_store())


class Empty:
    def stream(self):
        return iter(())


def on_send(store, handler):
    store._s3.meta.events.register("before-send.s3.PutObject", handler)


def test_no_checksum_that_clones_reject_is_sent_untried(s3):
    sent = []
    on_send(s3, lambda request, **_: sent.extend(name.lower() for name in request.headers))
    s3.put("key", [b"data"])
    assert "x-amz-content-sha256" in sent
    assert not [name for name in sent if "checksum" in name or "trailer" in name]


@pytest.mark.parametrize("size", [4, 2 << 20])
@pytest.mark.parametrize("crc", ["checks", "refuses", "ignores"])
def test_s3_refuses_an_upload_that_changed_on_the_way(s3, size, crc):
    sent = []

    def meddle(request, **_):
        has_crc = "x-amz-checksum-crc32" in request.headers
        if request.url.endswith("/key"):
            request.body = b"X" * size
            sent.append(has_crc)
        elif has_crc and crc != "checks":
            return AWSResponse(request.url, 501 if crc == "refuses" else 200, {}, Empty())
        return None

    on_send(s3, meddle)
    with pytest.raises(Unavailable, match="Mismatch"):
        s3.put("key", [bytes(size)])
    assert s3.get("key") is None
    assert set(sent) == {crc == "checks" and size > 4}


def test_a_large_upload_is_sent_again_from_its_start(s3):
    data, failures = os.urandom(2 << 20), [503]

    def fail_once(request, **_):
        if request.url.endswith("/key") and failures:
            request.body.read(1000)
            return AWSResponse(request.url, failures.pop(), {}, Empty())
        return None

    on_send(s3, fail_once)
    s3.put("key", [data[:10], b"", memoryview(data)[10:]])
    assert not failures
    assert s3.get("key") == data


@pytest.mark.parametrize("behaviour", ["refuses", "ignores"])
def test_create_on_a_clone_without_conditional_writes(s3, behaviour):
    def refuse(request, **_):
        return (
            AWSResponse(request.url, 501, {}, Empty())
            if "If-None-Match" in request.headers
            else None
        )

    if behaviour == "refuses":
        on_send(s3, refuse)
    else:
        s3._s3.meta.events.register(
            "before-parameter-build.s3.PutObject",
            lambda params, **_: params.pop("IfNoneMatch", None) and None,
        )
    assert s3.create("key", b"first")
    assert not s3.create("key", b"second")
    assert s3.get("key") == b"first"


def test_a_missing_bucket_is_not_a_missing_object(s3):
    with pytest.raises(Unavailable, match="NoSuchBucket"):
        open_store("s3://no-such-bucket").get("key")


def test_a_missing_folder_is_not_a_missing_object(tmp_path):
    store = open_store(str(tmp_path / "store"))
    shutil.rmtree(tmp_path / "store")
    with pytest.raises(Unavailable):
        store.get("key")


def test_a_file_is_flushed_before_it_has_its_name_and_its_folder_after(tmp_path, monkeypatch):
    store, flushed, fsync = open_store(str(tmp_path / "store")), [], os.fsync
    target = tmp_path / "store/a/key"

    def record(descriptor):
        flushed.append((os.fstat(descriptor).st_ino, target.exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    store.put("a/key", [b"data"])
    file, folder, root = (Path(p).stat().st_ino for p in (target, *target.parents[:2]))
    assert flushed == [(file, False), (root, False), (folder, True)]


def test_an_unknown_scheme_is_not_taken_for_a_folder():
    with pytest.raises(InvalidSetup):
        open_store("gs://bucket")
