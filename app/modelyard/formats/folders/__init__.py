"""What the files around a model say of it: MLflow's and Hugging Face's conventions, and cards."""

from collections.abc import Mapping, Sequence

from modelyard.domain.description import Description
from modelyard.domain.versions import FileRole
from modelyard.formats.folders import adapters, cards, code, huggingface, mlflow, packed
from modelyard.formats.folders.folder import Folder


def refine(parts: Sequence[Description], folder: Folder, roles: Mapping[str, FileRole]) -> None:
    """Check each model against the files beside it, and add what they tell."""
    huggingface.check_files(folder, roles)
    for part in parts:
        packed.recount(part, folder)
        with folder.judging():
            huggingface.refine(part, folder)
            adapters.check(part, folder)


def annotate(model: Description, folder: Folder) -> None:
    """Add what holds for the version as a whole."""
    with folder.judging():
        mlflow.annotate(model, folder)
    cards.annotate(model, folder)
    adapters.annotate(model, folder)
    folder.code += list(code.find(folder))
