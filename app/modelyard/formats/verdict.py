"""The verdict on a set of files, which is the same wherever it is reached."""

import hashlib
from collections.abc import Sequence

from modelyard.domain.description import OPAQUE
from modelyard.domain.options import PushOptions
from modelyard.domain.paths import fold_path
from modelyard.domain.versions import FileInfo, Verdict
from modelyard.formats.base import File
from modelyard.formats.inspection import Inspection, inspect


def examine(files: Sequence[File], options: PushOptions) -> tuple[Verdict, Inspection]:
    inspection = inspect(files, options.input_shapes, options.format, options.primary)
    model, roles = inspection.description, inspection.roles
    infos = [
        FileInfo(f.path, len(f.data), f.sha256 or hashlib.sha256(f.data).hexdigest(), roles[f.path])
        for f in sorted(files, key=lambda file: fold_path(file.path))
    ]
    verdict = Verdict(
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
        size=sum(info.size for info in infos),
        files=infos,
    )
    return verdict, inspection
