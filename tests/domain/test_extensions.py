import re
from pathlib import Path

import yaml

from modelyard.domain.extensions import AMBIGUOUS, EXTENSIONS, promised_format
from modelyard.formats.registry import FORMATS

ALL = {each for own in EXTENSIONS.values() for each in own}


def test_every_format_has_its_extensions():
    assert set(FORMATS) <= set(EXTENSIONS)
    assert set(AMBIGUOUS) <= ALL


def test_only_an_extension_that_no_other_tool_uses_is_a_promise():
    assert promised_format("a/NET.ONNX") == "onnx"
    assert promised_format("model.safetensors.index.json") == "safetensors"
    assert promised_format("word2vec.model") is None


def test_the_hook_takes_the_files_that_must_be_models():
    (hook,) = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    listed = {f".{each}" for each in re.fullmatch(r".*\((.*)\)\$", hook["files"])[1].split("|")}
    # An index cannot be judged without its shards. BigDL's own examples save as .model.
    expected = {each for each in ALL if promised_format(each) and not each.endswith(".json")}
    assert listed == expected | {".model"}
