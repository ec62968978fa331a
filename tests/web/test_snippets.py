import ast
import html
import re

import pytest

from modelyard.formats.registry import FORMATS
from modelyard.web import snippets
from tests.support import exports
from tests.support.corpus import FIXTURES, contents
from tests.support.registry import M


def python_snippet(registry):
    page = registry.get(registry.url + M).text
    return html.unescape(re.search(r"<pre[^>]*>(from modelyard.*?)</pre>", page, re.S)[1])


def test_every_format_has_one():
    assert set(FORMATS) - set(snippets.BY_FORMAT) <= {"mlflow"}  # Its MLmodel decides.


@pytest.mark.parametrize(
    ("case", "call"),
    [
        ("pytorch/state_dict", 'torch.load("net/model.pt"'),
        ("pytorch/torchscript", 'torch.jit.load("net/model.pt")'),
        ("pytorch/exported", 'torch.export.load("net/model.pt2")'),
        ("gguf/split", 'Llama("net/model-00001-of-00002.gguf")'),
        ("tensorflow/saved_model", 'tf.saved_model.load("net")'),
        ("pickle/skops", 'skops.io.load("net/model.skops")'),
        ("pickle/forest", 'joblib.load("net/model.joblib")'),
    ],
)
def test_it_fits_the_files(local, case, call):
    local.publish(contents(FIXTURES / case))
    assert call in python_snippet(local)


def test_a_files_name_stays_in_its_string(local):
    name = "a\"); import os; ({x}'.onnx"
    local.publish(exports.classifier().SerializeToString(), filename=name)
    nodes = ast.walk(ast.parse(python_snippet(local)))
    assert f"net/{name}" in [node.value for node in nodes if isinstance(node, ast.Constant)]
