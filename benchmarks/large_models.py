"""Writes a large model of each format, for formats.py. It needs the frameworks themselves."""

import sys
from pathlib import Path

import gguf
import joblib
import keras
import lightgbm
import numpy as np
import tensorflow as tf
import torch
import xgboost
from sklearn.ensemble import ExtraTreesRegressor

WIDTH, LAYERS = 1024, 24


def main(root):
    def path(format, name=""):
        (root / format).mkdir(parents=True, exist_ok=True)
        return str(root / format / name)

    layers = [torch.nn.Linear(WIDTH, WIDTH) for _ in range(LAYERS)]
    weights = torch.nn.Sequential(*layers).state_dict()
    torch.save(weights, path("pytorch", "model.pt"))

    writer = gguf.GGUFWriter(path("gguf", "model.gguf"), "llama")
    for name, tensor in weights.items():
        writer.add_tensor(name, tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    dense = [keras.layers.Dense(WIDTH) for _ in range(LAYERS)]
    model = keras.Sequential([keras.Input([WIDTH]), *dense])
    model.save(path("keras", "model.keras"))
    model.export(path("tensorflow"), verbose=False)
    lite = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    Path(path("tflite", "model.tflite")).write_bytes(lite)

    rng = np.random.default_rng(0)
    x, y = rng.random((10_000, 10)), rng.random(10_000)
    joblib.dump(ExtraTreesRegressor(70).fit(x, y), path("pickle", "model.joblib"))
    trees = xgboost.train({"max_depth": 8, "eta": 0.01}, xgboost.DMatrix(x, y), 1000)
    trees.save_model(path("xgboost", "model.json"))
    trees = lightgbm.train({"num_leaves": 127, "verbose": -1}, lightgbm.Dataset(x, y), 1000)
    trees.save_model(path("lightgbm", "model.txt"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
