import pytest

from modelyard.disk import open_privately, write_privately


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
