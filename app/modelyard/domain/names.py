"""The rules for names of models, labels and aliases."""

import re
from dataclasses import dataclass

from modelyard.errors import InvalidRequest

LATEST = "latest"
RESERVED_REFS = (LATEST, "main")
MAX_NAME_LENGTH = 96  # The longest repository id that Hugging Face clients accept.
MAX_NUMBER = 2**31 - 1

_NAME = re.compile(r"(?!.*(--|\.\.))[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")
_VERSION_ID = re.compile(r"[0-9a-f]{40}")


def parse_name(kind: str, text: str) -> str:
    """The name in lower case. `kind` says what it names, for the error."""
    text = text.strip()
    if len(text) > MAX_NAME_LENGTH:
        raise InvalidRequest(f"the {kind} is longer than {MAX_NAME_LENGTH} characters")
    if not _NAME.fullmatch(text):
        raise InvalidRequest(
            f"{text!r} is not a valid {kind}: use ASCII letters, digits, '.', '_' and '-', "
            "start and end with a letter or digit, and avoid '--' and '..'"
        )
    return text.lower()


@dataclass(frozen=True, slots=True)
class ModelName:
    namespace: str
    name: str

    @classmethod
    def of(cls, namespace: str, name: str) -> "ModelName":
        parsed = cls(parse_name("namespace", namespace), parse_name("model name", name))
        if len(str(parsed)) > MAX_NAME_LENGTH:
            raise InvalidRequest(f"{parsed} is longer than {MAX_NAME_LENGTH} characters")
        return parsed

    @classmethod
    def parse(cls, text: str) -> "ModelName":
        namespace, slash, name = text.partition("/")
        if not slash:
            raise InvalidRequest(f"{text!r} is not a model name: write it as namespace/name")
        return cls.of(namespace, name)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


Ref = int | str
"""A version number, or a label, alias or `latest`."""


def parse_ref(text: str) -> Ref:
    name = parse_name("version number, label or alias", text)
    if not name.isdigit():
        return name
    if int(name) > MAX_NUMBER:
        raise InvalidRequest(f"{name} is too large for a version number")
    return int(name)


def parse_new_ref(kind: str, text: str) -> str:
    """A label or alias to set, which must not read as any other kind of ref."""
    name = parse_name(kind, text)
    if name.isdigit() or _VERSION_ID.fullmatch(name):
        raise InvalidRequest(f"the {kind} {name!r} could be read as a version's number or id")
    if name in RESERVED_REFS:
        raise InvalidRequest(f"{name!r} is reserved; choose another {kind}")
    return name


def parse_version(text: str, default: ModelName | None = None) -> tuple[ModelName, Ref]:
    """`team/model@ref`. Without a ref it is the latest; a ref alone is one of `default`."""
    name, at, ref = text.partition("@")
    if default and not at and "/" not in text:
        return default, parse_ref(text)
    return ModelName.parse(name), parse_ref(ref) if at else LATEST


Subject = ModelName | str
"""What a rule is set on: a model, or a whole namespace."""


def split_subject(subject: Subject) -> tuple[str, str | None]:
    return (subject, None) if isinstance(subject, str) else (subject.namespace, str(subject))
