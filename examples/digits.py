"""Trains a small network that reads drawn digits, and saves it as ONNX. The tutorial uses it.

python digits.py train base/model.onnx
python digits.py fine-tune base/model.onnx tuned/model.onnx
python digits.py read tuned/model.onnx 7
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

GRAPH = """
<ir_version: 10, opset_import: ["" : 21]>
digits (float[batch, 784] pixels) => (float[batch, 10] scores) {
    [hidden] sums = Gemm(pixels, hidden_weight, hidden_bias)
    [relu] features = Relu(sums)
    [head] scores = Gemm(features, head_weight, head_bias)
}
"""
# The seven strokes of a digital clock's digit, as top, bottom, left and right in 28 x 28 pixels.
STROKES = {
    "a": (4, 7, 8, 20),
    "b": (4, 15, 17, 20),
    "c": (13, 24, 17, 20),
    "d": (21, 24, 8, 20),
    "e": (13, 24, 8, 11),
    "f": (4, 15, 8, 11),
    "g": (13, 16, 8, 20),
}
DIGITS = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]
random = np.random.RandomState(0)


def draw(digits, shift):
    """Noisy pictures of the digits, each up to `shift` pixels off centre."""
    pictures = random.normal(0, 0.2, (len(digits), 28, 28))
    for picture, digit in zip(pictures, digits, strict=True):
        down, right = random.randint(-shift, shift + 1, 2)
        for y0, y1, x0, x1 in map(STROKES.get, DIGITS[digit]):
            picture[y0 + down : y1 + down, x0 + right : x1 + right] = 1
    return pictures.reshape(-1, 784)


def forward(weights, pixels):
    features = np.maximum(pixels @ weights["hidden_weight"] + weights["hidden_bias"], 0)
    return features, features @ weights["head_weight"] + weights["head_bias"]


def learn(weights, shift, steps, head_only=False):
    for _ in range(steps):
        digits = random.randint(10, size=64)
        pixels = draw(digits, shift)
        features, scores = forward(weights, pixels)
        odds = np.exp(scores - scores.max(1, keepdims=True))
        step = (odds / odds.sum(1, keepdims=True) - np.eye(10)[digits]) * 0.1 / len(digits)
        if not head_only:
            inner = step @ weights["head_weight"].T * (features > 0)
            weights["hidden_weight"] -= pixels.T @ inner
            weights["hidden_bias"] -= inner.sum(0)
        weights["head_weight"] -= features.T @ step
        weights["head_bias"] -= step.sum(0)


def save(weights, path):
    model = onnx.parser.parse_model(GRAPH)
    for name, values in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(values.astype("float32"), name))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    random.seed(1)  # Every model takes the same test.
    digits = random.randint(10, size=1000)
    accuracy = np.mean(forward(weights, draw(digits, shift=2))[1].argmax(1) == digits)
    print(f"Wrote {path}. Its accuracy is {accuracy:.2f}.")


match sys.argv[1:]:
    case ["train", target]:
        weights = {
            "hidden_weight": random.normal(0, 0.05, (784, 512)),
            "hidden_bias": np.zeros(512),
            "head_weight": np.zeros((512, 10)),
            "head_bias": np.zeros(10),
        }
        learn(weights, shift=1, steps=100)
        save(weights, target)
    case ["fine-tune", source, target]:
        tensors = onnx.load(source).graph.initializer
        weights = {tensor.name: numpy_helper.to_array(tensor).astype(float) for tensor in tensors}
        learn(weights, shift=2, steps=200, head_only=True)
        save(weights, target)
    case ["read", source, digit]:
        pixels = draw([int(digit)], shift=1).astype("float32")
        (scores,) = ReferenceEvaluator(source).run(None, {"pixels": pixels})
        print(f"It reads a {scores.argmax()}.")
    case _:
        sys.exit(__doc__)
