import hmac
import os
import re
import shutil
from contextlib import nullcontext
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from botocore.awsrequest import AWSResponse

from modelyard.errors import InvalidSetup, Unavailable
from modelyard.store.blobs import open_store
from tests.support.peers import SlowLink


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
    with pytest.raises(Unavailable, match=r"Mismatch|BadDigest"):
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
def test_a_clone_without_conditional_writes_is_only_read(s3, minio, behaviour):
    minio.client().put_object(Bucket=s3._bucket, Key="registry/old", Body=b"kept")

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
    for write in (lambda: s3.create("key", b"data"), lambda: s3.put("key", [b"data"])):
        with pytest.raises(InvalidSetup, match="conditional writes"):
            write()
    assert (s3.get("old"), s3.get("key")) == (b"kept", None)


def google_signature(request):
    """By the steps of "Signatures" and "Canonical requests" in Cloud Storage's documentation."""
    sent = {
        name.lower(): v if isinstance(v, str) else v.decode() for name, v in request.headers.items()
    }
    url = urlsplit(request.url)
    sent["host"] = url.netloc
    scope, names, given = re.fullmatch(
        r"GOOG4-HMAC-SHA256 Credential=test-access-key/(\S+), SignedHeaders=(\S+), Signature=(\w+)",
        sent["authorization"],
    ).groups()
    assert {name for name in sent if name.startswith(("x-goog", "x-amz"))} <= set(names.split(";"))
    assert "x-amz" not in names
    headers = "".join(f"{name}:{sent[name]}\n" for name in sorted(names.split(";")))
    canonical = f"PUT\n{url.path}\n\n{headers}\n{names}\n{sha256(request.body.read()).hexdigest()}"
    digest = sha256(canonical.encode()).hexdigest()
    text = f"GOOG4-HMAC-SHA256\n{sent['x-goog-date']}\n{scope}\n{digest}"
    key = b"GOOG4test-secret-key"
    for part in (sent["x-goog-date"][:8], scope.split("/")[1], "storage", "goog4_request", text):
        key = hmac.digest(key, part.encode(), "sha256")
    return given, key.hex()


def test_google_gets_its_own_conditional_write(s3):
    taken = set()

    def as_google(request, **_):
        status = 200
        if "x-goog-if-generation-match" in request.headers:
            given, right = google_signature(request)
            status = 403 if given != right else 412 if request.url in taken else 200
        taken.add(request.url)
        return AWSResponse(request.url, status, {"x-goog-generation": "1"}, Empty())

    on_send(s3, as_google)
    assert [s3.create("key", b"data") for _ in range(2)] == [True, False]


def answer(store, operation, status, code):
    """Have the server seem to give this error to each such request."""
    body = Empty()
    body.stream = lambda: iter([f"<Error><Code>{code}</Code></Error>".encode()])
    store._s3.meta.events.register(
        f"before-send.s3.{operation}",
        lambda request, **_: AWSResponse(request.url, status, {}, body),
    )


def test_deleting_a_missing_key_may_get_a_404(s3):
    answer(s3, "DeleteObject", 404, "NoSuchKey")
    assert s3.delete("key") is None
    with pytest.raises(Unavailable, match="NoSuchBucket"):
        open_store("s3://no-such-bucket").delete("key")


def test_a_missing_key_is_told_from_a_forbidden_one_by_listing(s3):
    s3.put("key.1", [b"data"])
    for operation in ("GetObject", "HeadObject", "HeadBucket"):
        answer(s3, operation, 403, "AccessDenied")
    for read in (s3.get, s3.size):
        assert read("key") is None
        with pytest.raises(Unavailable, match="AccessDenied"):
            read("key.1")


def kept_versions(minio, bucket):
    found = minio.client().list_object_versions(Bucket=bucket)
    return [each["Key"] for kind in ("Versions", "DeleteMarkers") for each in found.get(kind, ())]


def test_a_delete_frees_the_space_in_a_versioned_bucket(s3, minio):
    minio.client().put_bucket_versioning(
        Bucket=s3._bucket, VersioningConfiguration={"Status": "Enabled"}
    )
    for key in ("key", "key", "key.1"):
        s3.put(key, [b"data"])
    s3.delete("key")
    assert kept_versions(minio, s3._bucket) == ["registry/key.1"]


def test_a_bucket_with_object_lock(s3, minio):
    rule = {"DefaultRetention": {"Mode": "COMPLIANCE", "Days": 1}}
    minio.client().create_bucket(Bucket="locked", ObjectLockEnabledForBucket=True)
    minio.client().put_object_lock_configuration(
        Bucket="locked", ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule}
    )
    store, sent = open_store("s3://locked"), []
    on_send(store, lambda request, **_: sent.append({name.lower() for name in request.headers}))
    store.put("large", [bytes(2 << 20)])
    store.put("small", [b"data"])
    assert [store.create("once", b"data") for _ in range(2)] == [True, False]
    assert all(headers & {"content-md5", "x-amz-checksum-crc32"} for headers in sent)
    store.delete("small")
    assert store.get("small") is None
    assert kept_versions(minio, "locked").count("small") == 2


def test_the_url_can_ask_for_encryption(s3, minio):
    store = open_store(f"s3://{s3._bucket}/registry?kms_key=test-key")
    store.put("large", [bytes(2 << 20)])
    store.create("small", b"data")
    for key in ("large", "small"):
        stored = minio.client().head_object(Bucket=s3._bucket, Key=f"registry/{key}")
        assert stored["ServerSideEncryption"] == "aws:kms"
        assert stored["SSEKMSKeyId"].endswith("test-key")
    assert store.get("small") == b"data"
    with pytest.raises(InvalidSetup, match="kms_key"):
        open_store("s3://bucket?kms=test-key")


@pytest.mark.parametrize(
    ("timeout", "stall", "pause", "arrives"),
    [(10, 4, 0, True), (1.5, 0, 0.06, True), (1, 3, 0, False)],
    ids=["stalls for 4 s", "slow throughout", "hangs"],
)
def test_an_upload_times_out_only_without_progress(
    minio, monkeypatch, timeout, stall, pause, arrives
):
    data = os.urandom(4 << 20)
    with SlowLink(minio.port, stall, pause) as link:
        monkeypatch.setenv("AWS_ENDPOINT_URL", link.url)
        store, sent = open_store(minio.new_store(), timeout), []
        on_send(store, lambda request, **_: sent.append(request.url.rpartition("/")[2]))
        with nullcontext() if arrives else pytest.raises(Unavailable):
            store.put("key", [data])
        assert sent.count("key") == 1
        assert store.size("key") == (len(data) if arrives else None)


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
    assert flushed == [(root, False), (file, False), (folder, True)]


def test_an_unknown_scheme_is_not_taken_for_a_folder():
    with pytest.raises(InvalidSetup):
        open_store("gs://bucket")
