"""The verdict on the files of a push, which is the same whether or not they are then stored."""

from modelyard import formats
from modelyard.domain.description import OPAQUE
from modelyard.domain.options import PushOptions
from modelyard.domain.paths import fold_path
from modelyard.domain.versions import FileInfo, Verdict
from modelyard.services.spool import Received


def examine(received: Received, options: PushOptions) -> tuple[Verdict, formats.Inspection]:
    inspection = formats.inspect(
        received.files, options.input_shapes, options.format, options.primary
    )
    model = inspection.description
    files = [
        FileInfo(f.path, len(f.data), received.sha256[f.path], inspection.roles[f.path])
        for f in sorted(received.files, key=lambda file: fold_path(file.path))
    ]
    verdict = Verdict(
        format=model.format,
        inspected=model.format != OPAQUE,
        non_finite_count=inspection.non_finite_count,
        parameter_count=model.parameter_count,
        fingerprint=inspection.fingerprint,
        inputs=model.inputs,
        outputs=model.outputs,
        details=model.details,
        warnings=model.warnings,
        size=sum(file.size for file in files),
        files=files,
    )
    return verdict, inspection
