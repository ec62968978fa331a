"""An upload session's one pass must come to the same version as a push of whole files."""

import hashlib
import os
import shutil
import time
from dataclasses import replace
from datetime import timedelta

import gguf
import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
from blake3 import blake3

from modelyard.catalog import tables
from modelyard.domain.chunks import CHUNK_SIZE
from modelyard.formats import File, cutting, inspect
from modelyard.services.push import arrivals, spool
from tests.support.programs import wait_until
from tests.support.registry import M, problem, running

WHOLE = "/models/whole/net"


def weights(seed=0):
    """One tensor of several chunks, with values that are not finite on both sides of a cut."""
    chance = np.random.default_rng(seed)
    large = chance.random(CHUNK_SIZE // 2 + 99, np.float32)
    large[[0, CHUNK_SIZE // 4 - 1, CHUNK_SIZE // 4, -1]] = np.nan, np.inf, -np.inf, np.nan
    half = chance.random(900_000).astype(ml_dtypes.bfloat16)
    half[5] = np.inf
    codes = chance.integers(0, 100, 100_000, np.int32)
    return {"a": large, "b": half, "b.again": half, "codes": codes, "small": large[:7]}


def one_file(_):
    return {"model.safetensors": safetensors.numpy.save(weights()), "README.md": b"# Net"}


def shards(_):
    parts = ({f"{n}.{name}": each for name, each in weights(n).items()} for n in (1, 2))
    return {
        f"model-0000{n}-of-00002.safetensors": safetensors.numpy.save(part)
        for n, part in enumerate(parts, 1)
    }


def quantized(folder):
    blocks = np.random.default_rng(0).integers(0, 256, (300_000, 34), np.uint8)
    blocks[CHUNK_SIZE // 34, :2] = 0, 0x7C  # This block lies across two chunks.
    writer = gguf.GGUFWriter(folder / "m.gguf", "llama")
    writer.add_tensor("q", blocks, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.add_tensor("f", weights()["a"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return {"m.gguf": (folder / "m.gguf").read_bytes()}


def onnx_with_values_in_safetensors(_):
    """Another reader needs the same bytes, and as another tensor."""
    data = safetensors.numpy.save(weights())
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18]> g (float[1] x) => (float[?] y) { y = Add(x, w) }'
    )
    tensor = model.graph.initializer.add(name="w", dims=[CHUNK_SIZE // 4], data_type=1)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    start = 8 + int.from_bytes(data[:8], "little") + (2 << 20)
    for key, value in (("location", "w.safetensors"), ("offset", start), ("length", CHUNK_SIZE)):
        tensor.external_data.add(key=key, value=str(value))
    return {"model.onnx": model.SerializeToString(), "w.safetensors": data}


class Session:
    def __init__(self, api, files, cut=None, **options):
        """`cut` gives the format by which to cut each file alone, as another client might."""
        opened = [File(path, memoryview(data)) for path, data in files.items()]
        if cut is None:
            plans = [cutting.plan(opened, inspect(opened, format=options.get("format")))]
        else:
            alone = [(file, replace(file, path="alone")) for file in opened]
            plans = [
                cutting.plan([each], inspect([each], format=cut(file.path))) for file, each in alone
            ]
        self.parts = {name: b"".join(p) for plan in plans for name, p in plan.parts.items()}
        runs = [plan.layout.files["alone"] for plan in plans] if cut else None
        layout = {
            "chunks": {name: len(data) for name, data in self.parts.items()},
            "files": dict(zip(files, runs, strict=True)) if cut else plans[0].layout.files,
        }
        begun = api.call("POST", f"{M}/uploads", layout=layout, options=options)
        self.api, self.path, self.missing = api, f"{M}/uploads/{begun['id']}", begun["missing"]

    def send(self, digests=None, api=None):
        for digest in self.missing if digests is None else digests:
            sent = (api or self.api).put(f"{self.path}/chunks/{digest}", content=self.parts[digest])
            assert sent.status_code == 204, sent.text
            assert sent.headers["server-timing"].startswith("store;dur=")
        return self

    def commit(self, api=None):
        return (api or self.api).post(f"{self.path}/commit")


@pytest.fixture
def spooled(monkeypatch):
    """The sizes of all writes to spools."""
    sizes, write = [], spool.Spool._write

    def counting(self, batch, start, end):
        sizes.append(end - start)
        write(self, batch, start, end)

    monkeypatch.setattr(spool.Spool, "_write", counting)
    return sizes


@pytest.fixture
def chunk_reads(monkeypatch):
    names, fetch = [], arrivals.fetch_chunk
    monkeypatch.setattr(arrivals, "fetch_chunk", lambda *a: names.append(a[-1]) or fetch(*a))
    return names


def check_like_whole(api, files, answer, **options):
    assert answer.status_code == 200, answer.text
    version, whole = answer.json()["version"], api.publish(files, WHOLE, **options)
    for field in ("id", "model", "created_at"):
        del version[field], whole[field]
    assert version == whole
    for route in ("tensors", "layers", "layout"):
        assert api.read(f"{M}/versions/1/{route}") == api.read(f"{WHOLE}/versions/1/{route}")
    for file in version["files"]:
        assert file["sha256"] == hashlib.sha256(files[file["path"]]).hexdigest()
        assert api.get(f"{M}/versions/1/files/{file['path']}").content == files[file["path"]]
    return version


@pytest.mark.parametrize(
    ("make", "options"),
    [(one_file, {}), (shards, {}), (quantized, {}), (one_file, {"format": "opaque"})],
)
def test_large_tensors_pass_without_touching_the_disk(local, tmp_path, spooled, make, options):
    files = make(tmp_path)
    answer = Session(local, files, **options).send().commit()
    assert sum(spooled) < len(files) * (2.1 * 2**20)
    version = check_like_whole(local, files, answer, **options)
    assert options or version["non_finite_count"] >= 7


def test_a_model_passes_through_a_replica_whose_disk_is_smaller(registry, monkeypatch):
    usage, scratch = shutil.disk_usage, registry.ctx.settings.spool_dir
    small = registry.ctx.settings.disk_reserve + (5 << 20)
    monkeypatch.setattr(registry.ctx.space, "_store", None)  # As if it were on another disk.
    with monkeypatch.context() as patch:
        patch.setattr(
            shutil,
            "disk_usage",
            lambda at: usage(at)._replace(free=small) if at == scratch else usage(at),
        )
        answer = Session(registry, files := shards(None)).send().commit()
    check_like_whole(registry, files, answer)


def test_files_are_joined_whole_if_another_reader_needs_their_values(local):
    files = onnx_with_values_in_safetensors(None)
    session = Session(local, files, lambda path: "opaque" if "onnx" in path else None)
    check_like_whole(local, files, session.send().commit())


def test_any_cut_gives_the_same_version(local):
    files = one_file(None)
    check_like_whole(local, files, Session(local, files, lambda _: "opaque").send().commit())


def test_a_damaged_model_gets_the_verdict_of_a_whole_push(local):
    files = shards(None)
    del files["model-00002-of-00002.safetensors"]
    session = Session(local, files, lambda _: None)
    assert problem(session.send().commit(), 422) == problem(local.push(files), 422)


def test_the_work_is_done_as_chunks_arrive_but_nothing_is_published_unasked(local, chunk_reads):
    files = one_file(None)
    session = Session(local, files)
    wait_until(lambda: arrivals._following)
    for digest in session.missing:
        session.send([digest])
        time.sleep(0.1)
    time.sleep(0.3)
    assert local.count(tables.versions) == 0
    check_like_whole(local, files, session.commit())
    assert len(chunk_reads) <= 1  # The one that the model has twice.


def test_a_version_is_made_by_the_token_that_asks_for_the_commit(local):
    local.publish(b"first", format="opaque")
    sam = local.user("sam", "maintainer")
    session = Session(sam, one_file(None), imported_at="2020-01-01T00:00:00Z").send()
    local.call("PUT", "/namespaces/team/members/sam", role="writer")
    problem(session.commit(), 403, "forbidden")


def test_other_replicas_can_take_chunks_and_the_commit(settings, monkeypatch):
    for name in ("offer", "nudge"):  # These two replicas share a process, but must not use that.
        monkeypatch.setattr(arrivals, name, lambda *_: None)
    files = one_file(None)
    with running(settings) as first, running(settings) as second:
        session = Session(first, files)
        answer = session.send(session.missing[::-1], second).commit(second)
        check_like_whole(first, files, answer)


def test_a_session_that_pauses_is_let_go_and_can_still_be_committed(local, monkeypatch):
    monkeypatch.setattr(arrivals, "IDLE", timedelta(seconds=0.3))
    session = Session(local, files := one_file(None))
    session.send(session.missing[:2])
    wait_until(lambda: local.ctx.memory.clients.held == 0, 10)
    check_like_whole(local, files, session.send(session.missing[2:]).commit())


def test_a_commit_before_the_last_chunk_is_refused(local):
    session = Session(local, one_file(None))
    assert "1 chunks" in problem(session.send(session.missing[:-1]).commit(), 409)


def test_a_cancelled_session_stops_its_pass(local):
    session = Session(local, {"f": os.urandom(2 * CHUNK_SIZE)}, format="opaque")
    session.send(session.missing[:1])
    local.call("DELETE", session.path)
    wait_until(lambda: local.ctx.memory.clients.held == 0 and not local.keys("chunks/"), 10)


@pytest.mark.parametrize("size", [100_000, CHUNK_SIZE - 1])
def test_a_stored_chunk_cannot_be_announced_as_shorter(local, size):
    data = os.urandom(CHUNK_SIZE)
    local.publish(data, format="opaque")
    digest = blake3(data).hexdigest()
    layout = {"chunks": {digest: size}, "files": {"f": [[digest, 0, size]]}}
    upload = local.call("POST", f"{M}/uploads", layout=layout, options={"format": "opaque"})["id"]
    assert "announced" in problem(local.post(f"{M}/uploads/{upload}/commit"), 400)
