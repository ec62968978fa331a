import zipfile

import keras
import numpy as np
import tf_keras

from tests.writers import Cases


def build(library):
    x = library.Input((4,), name="features")
    hidden = library.layers.Dense(3, activation="relu", name="hidden")(x)
    normal = library.layers.BatchNormalization(name="normal")(hidden)
    total = library.layers.Add(name="total")([hidden, normal])
    return library.Model(x, library.layers.Dense(2, name="head")(total), name="net")


def small(*more):
    layers = [keras.Input((4,), name="features"), keras.layers.Dense(2, name="head"), *more]
    return keras.Sequential(layers, name="net")


def main():
    keras.utils.set_random_seed(0)
    cases = Cases("keras")

    def expect(case, model, name, code=()):
        cases.expect(
            case,
            {
                name(layer, index, weight): np.asarray(weight)
                for layer in model.layers
                for index, weight in enumerate(layer.weights)
            },
            parameters=sum(int(np.prod(each.shape)) for each in model.trainable_weights),
            code=code,
        )

    def by_position(layer, index, weight):
        return f"{layer.name}/{index}"

    def by_name(layer, index, weight):
        return f"{layer.name}/{weight.name.rpartition('/')[2].removesuffix(':0')}"

    model = build(keras)
    model.save(path := cases.path("functional", "model.keras"))
    expect("functional", keras.saving.load_model(path), by_position)
    model.save(path := cases.path("older_form", "model.h5"))
    expect("older_form", keras.saving.load_model(path), by_name)
    build(tf_keras).save(path := cases.path("keras_2", "model.h5"))
    expect("keras_2", tf_keras.models.load_model(path), by_name)

    model = small()
    model.save_weights(path := cases.path("weights", "model.weights.h5"))
    (loaded := small()).load_weights(path)
    expect("weights", loaded, by_position)
    model.compile("adam", "mse")
    model.fit(np.ones((2, 4)), np.ones((2, 2)), verbose=0)
    model.save(trained := cases.path("trained", "model.keras"))
    expect("trained", keras.saving.load_model(trained), by_position)

    with (
        zipfile.ZipFile(trained) as source,
        zipfile.ZipFile(path := cases.path("zipped_again", "model.keras"), "w") as target,
    ):
        for name in source.namelist():
            target.writestr(name, source.read(name), zipfile.ZIP_DEFLATED)
    expect("zipped_again", keras.saving.load_model(path), by_position)

    model = small(keras.layers.Lambda(eval("lambda x: x + 1"), output_shape=(2,), name="step"))
    model.save(path := cases.path("lambda", "model.keras"))
    expect("lambda", keras.saving.load_model(path, safe_mode=False), by_position, ["Lambda"])


if __name__ == "__main__":
    main()
