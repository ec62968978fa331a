"""The verdict on a set of files, which is the same wherever it is reached."""

import hashlib
from collections.abc import Mapping, Sequence

from modelyard.domain.description import OPAQUE
from modelyard.domain.options import PushOptions
from modelyard.domain.paths import fold_path
from modelyard.domain.versions import FileInfo, Verdict
from modelyard.formats.base import File
from modelyard.formats.inspection import Inspection, inspect


def examine(
    files: Sequence[File], options: PushOptions, stored: Sequence[str] | None = None
) -> tuple[Verdict, Inspection]:
    inspection = inspect(files, options.input_shapes, options.format, options.primary, stored)
    sha256s = {file.path: hashlib.sha256(file.data).hexdigest() for file in files}
    return conclude(files, inspection, sha256s), inspection


def conclude(files: Sequence[File], inspection: Inspection, sha256s: Mapping[str, str]) -> Verdict:
    model, roles = inspection.description, inspection.roles
    infos = [
        FileInfo(file.path, len(file.data), sha256s[file.path], roles[file.path])
        for file in sorted(files, key=lambda file: fold_path(file.path))
    ]
    return Verdict(
        format=model.format,
        inspected=model.format != OPAQUE,
        parameter_count=model.parameter_count,
        non_finite_count=inspection.non_finite_count,
        fingerprint=inspection.fingerprint,
        inputs=model.inputs,
        outputs=model.outputs,
        declared=model.declared,
        details=model.details,
        warnings=model.warnings,
        code=None if model.format == OPAQUE else model.code,
        card=model.card,
        size=sum(info.size for info in infos),
        files=infos,
    )
