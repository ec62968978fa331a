import pytest

from tests.support import generated


@pytest.mark.parametrize("generate", [generated.protobuf_code, generated.openapi])
def test_generated_files_are_current(generate):
    for path, text in generate().items():
        assert path.read_text() == text, f"{path.name} is stale; run `make generate`"
