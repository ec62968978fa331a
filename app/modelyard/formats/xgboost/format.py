import re
from collections.abc import Mapping, Sequence

from modelyard.formats import foreign
from modelyard.formats.base import File, Format, Found, described
from modelyard.formats.xgboost.describe import describe

# `save_config` also writes a "learner", but starts it with other keys.
_KEYS = rb"(attributes|feature_names|feature_types|gradient_booster)"
_JSON = re.compile(
    rb'\s*\{\s*("version"\s*:\s*\[[\d\s,]*\]\s*,\s*)?"learner"\s*:\s*\{\s*"' + _KEYS + b'"'
)
_UBJSON = re.compile(rb"\{(L\x00{7}|[iU])\x07learner\{")


class XGBoost(Format):
    name = "xgboost"
    title = "XGBoost"
    has_graph = False

    def recognises(self, file: File) -> bool:
        head = file.head(512)
        return bool(_JSON.match(head) or _UBJSON.match(head))

    def extension_for(self, file: File) -> str:
        return ".ubj" if _UBJSON.match(file.head(32)) else ".json"

    def read(self, own: Sequence[File], files: Mapping[str, File]) -> list[Found]:
        found = []
        for file in own:
            extension = self.extension_for(file)
            with foreign.reading(file):
                model = describe(file, binary=extension == ".ubj")
            if file.extension in {".ubj", ".json"} - {extension}:
                model.warnings.append(
                    f"XGBoost goes by a file's name, so call this one *{extension}"
                )
            found.append(described(model))
        return found
