"""A transformers model's task and labels, which are its signature.

The task is in the end of its class's name. The ports are those of a pipeline for that task.
"""

from typing import Any

from modelyard.domain.description import Description, Dimension, Port
from modelyard.formats.folders.folder import abridge, mapping, text

# The end of a class's name; the task, as Hugging Face calls it; what goes in; what comes out.
_TASKS = (
    ("ForSequenceClassification", "text-classification", "text", "scores"),
    ("ForTokenClassification", "token-classification", "text", "token_scores"),
    ("ForImageClassification", "image-classification", "image", "scores"),
    ("ForImageClassificationWithTeacher", "image-classification", "image", "scores"),
    ("ForAudioClassification", "audio-classification", "audio", "scores"),
    ("ForVideoClassification", "video-classification", "video", "scores"),
    ("ForObjectDetection", "object-detection", "image", "box_scores"),
    ("Segmentation", "image-segmentation", "image", "pixel_scores"),
    ("ForDepthEstimation", "depth-estimation", "image", "depth"),
    ("ForQuestionAnswering", "question-answering", "text", "text"),
    ("ForMultipleChoice", "multiple-choice", "text", "text"),
    ("ForMaskedLM", "fill-mask", "text", "text"),
    ("ForCTC", "automatic-speech-recognition", "audio", "text"),
    ("ForCausalLM", "text-generation", "text", "text"),
    ("LMHeadModel", "text-generation", "text", "text"),
    ("ForConditionalGeneration", "text2text-generation", "text", "text"),
    ("MTModel", "text2text-generation", "text", "text"),
    ("VisionEncoderDecoderModel", "image-to-text", "image", "text"),
    ("Model", "feature-extraction", "text", "features"),
)
# Where one end of a name serves several kinds of input.
_OTHER_INPUTS = {
    ("text-classification", "audio"): "audio-classification",
    ("text2text-generation", "audio"): "automatic-speech-recognition",
    ("text2text-generation", "image"): "image-text-to-text",
    ("feature-extraction", "audio"): "feature-extraction",
    ("feature-extraction", "image"): "image-feature-extraction",
}
_AUDIO_KEYS = ("num_mel_bins", "conv_stride", "audio_config")
_IMAGE_KEYS = ("num_channels", "image_size", "vision_config")


def task(config: dict[str, Any]) -> str | None:
    found = _find(config)
    return found[0] if found else None


def _find(config: dict[str, Any]) -> tuple[str, str, str] | None:
    name = text(config.get("architectures")) or ""
    seen = "image" if any(key in config for key in _IMAGE_KEYS) else None
    seen = seen or ("audio" if any(key in config for key in _AUDIO_KEYS) else "text")
    for ending, usual, takes, gives in _TASKS:
        if name.endswith(ending):
            other = _OTHER_INPUTS.get((usual, seen))
            return (other, seen, gives) if other else (usual, takes, gives)
    return None


def describe(model: Description, config: dict[str, Any]) -> None:
    if architecture := text(config.get("architectures")):
        model.details["architecture"] = architecture
    if (found := _find(config)) is None:
        return
    model.details["task"], takes, gives = found
    shape: list[Dimension] = ["batch"]
    if gives.endswith("scores"):
        labels = _labels(config)
        model.details["labels"] = abridge(labels)
        shape += [len(labels)] if gives == "scores" else [gives.partition("_")[0], len(labels)]
    elif gives == "features":
        widths = (config.get(key) for key in ("hidden_size", "d_model", "n_embd", "dim"))
        shape += ["position", next((n for n in widths if type(n) is int and 0 < n < 2**62), None)]
    if model.inputs is None:
        model.inputs = [Port(takes, "string" if takes == "text" else "bytes", ["batch"])]
        model.outputs = [Port(gives, "string" if gives == "text" else "float32", shape)]
        model.declared = True


def _labels(config: dict[str, Any]) -> list[str]:
    named = mapping(config.get("id2label"))
    if named:
        ordered = sorted(named, key=lambda number: (len(number), number))
        return [each if isinstance(each := named[number], str) else number for number in ordered]
    count = config.get("num_labels")
    return [f"LABEL_{n}" for n in range(count if type(count) is int and count < 10**5 else 2)]
