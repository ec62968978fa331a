import errno
import fcntl
import gc
import os
import sys

import psutil
import pytest

from modelyard.disk import map_file, open_atomically, open_privately, write_privately


def test_a_reader_finds_the_old_file_until_the_new_one_is_whole(tmp_path):
    path = tmp_path / "token"
    write_privately(path, "old")
    with open_privately(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    write_privately(tmp_path / "token", "old")
    with pytest.raises(ZeroDivisionError), open_privately(tmp_path / "token") as file:
        file.write(bytes(1 // 0))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "token")
    write_privately(tmp_path / "link", "new")
    assert (tmp_path / "token").read_text() == "new"


def test_a_file_that_must_be_new_replaces_none(tmp_path):
    (tmp_path / "taken").write_text("first")
    with pytest.raises(FileExistsError), open_atomically(tmp_path / "taken", replace=False) as file:
        file.write(b"second")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]


@pytest.mark.parametrize("refusal", [None, errno.ENOTSUP])
def test_macos_is_asked_to_empty_the_drives_cache(tmp_path, monkeypatch, refusal):
    calls = []

    def control(descriptor, command):
        calls.append(command)
        if refusal:
            raise OSError(refusal, "not here")

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("fsync"))
    write_privately(tmp_path / "token", "new")
    assert calls == 2 * ([51, "fsync"] if refusal else [51])  # The file, and its folder.


def test_a_mapped_file_holds_no_descriptor_and_lives_as_long_as_any_view(tmp_path):
    (path := tmp_path / "mapped").write_bytes(data := os.urandom(100_000))
    process = psutil.Process()
    view = map_file(path)[10:]
    gc.collect()
    assert str(path) not in [file.path for file in process.open_files()]
    assert (view == data[10:], view.readonly) == (True, True)
    assert str(path) in [each.path for each in process.memory_maps()]
    del view
    assert str(path) not in [each.path for each in process.memory_maps()]
