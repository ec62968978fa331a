"""Commands that make a version from another."""

from pathlib import Path

from modelyard.cli.output import Json, Version, client, emit, group

app = group()


@app.command()
def quantize(
    version: Version, label: str | None = None, alias: str | None = None, as_json: Json = False
) -> None:
    """Make an int8 version of a BigDL model."""
    from modelyard.domain import display

    made = client().quantize(version, label=label, alias=alias)
    dense = [
        f"{each.path} stays dense: {each.kept_dense}"
        for each in made.report.layers
        if each.kept_dense
    ]
    emit(
        made,
        as_json,
        f"Made {made.model}@{made.number}, {display.size(made.report.bytes_saved)} smaller",
        *dense,
    )


@app.command()
def reweight(
    version: Version,
    safetensors: Path,
    label: str | None = None,
    alias: str | None = None,
    as_json: Json = False,
) -> None:
    """Make a version of a BigDL model with the tensors of a safetensors file."""
    made = client().reweight(version, safetensors, label=label, alias=alias)
    emit(made, as_json, f"Made {made.model}@{made.number}")
