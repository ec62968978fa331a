"""JVM class names, which moved between packages from release to release."""

import re
from functools import lru_cache
from importlib.resources import files

_VENDOR = "com.intel.analytics."

# The family stays, since Linear, LSTM and others exist in several with different attributes.
_FAMILIES = [
    (re.compile(pattern), family)
    for pattern, family in (
        (r"bigdl\.(nn\.keras|dllib\.nn\.internal)\.", "keras."),
        (r"bigdl\.(dllib\.)?nn\.", ""),
        (r"zoo\.pipeline\.api\.keras2\.layers\.", "zoo.keras2."),
        (
            r"(zoo\.pipeline\.api|bigdl\.dllib)\.(net|autograd|keras)\."
            r"(models\.|autograd\.|layers\.(internal\.)?)?",
            "zoo.",
        ),
        (r"bigdl\.(dllib\.)?", ""),
        (r"zoo\.", "zoo."),
    )
]


def _read_shipped() -> frozenset[str]:
    text = files(__package__).joinpath("classes.txt").read_text()
    sections = re.findall(r"\[(.*)\]([^[]*)", text)
    return frozenset(
        f"{family}.{name}".lstrip(".") for family, names in sections for name in names.split()
    )


SHIPPED = _read_shipped()
SIMPLE_NAMES = frozenset(name.rpartition(".")[2] for name in SHIPPED)


@lru_cache(maxsize=1024)
def type_of(class_name: str) -> str:
    """The name of a class in every release. Classes that are not BigDL's keep theirs."""
    if class_name.startswith(_VENDOR):
        for pattern, family in _FAMILIES:
            if prefix := pattern.match(class_name, len(_VENDOR)):
                return family + class_name[prefix.end() :]
    return class_name if "." in class_name else f"user.{class_name}"
