import pytest

from modelyard.formats.limited import Parser

SCRIPT = """
def answer(request, source):
    source.seek(-3, 2)
    yield source.read()
    while request == b"loop":
        pass
    try:
        yield bytes(3 << 30 if request == b"grow" else 1)
    except MemoryError:
        yield b"refused"
"""


@pytest.mark.parametrize(("asked", "rest"), [(b"loop", []), (b"grow", [b"refused"])])
def test_time_and_memory_are_limited(tmp_path, asked, rest):
    (script := tmp_path / "parser.py").write_text(SCRIPT)
    parser = Parser("the parser", script)
    parser.seconds = 2
    assert parser.ask(asked, 2, b"abcdef") == [b"def", *rest]
    assert parser.ask(b"", 2, b"uvwxyz") == [b"xyz", b"\0"]
    parser._idle.pop().end()
