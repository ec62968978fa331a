import pickle

import cloudpickle
import joblib
import numpy as np
import skops.io
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from tests.writers import Cases


def arrays(estimator, prefix=""):
    return {
        prefix + name: value
        for name, value in vars(estimator).items()
        if isinstance(value, np.ndarray) and value.dtype.kind in "fi"
    }


def main():
    cases = Cases("pickle")
    x = np.random.default_rng(0).normal(size=(30, 4))
    labels = np.array(["cat", "dog", "eel"] * 10, object)
    linear = LogisticRegression(C=2.0).fit(x, labels)

    def expect(case, loaded, found, code=()):
        kind = f"{type(loaded).__module__}.{type(loaded).__name__}"
        cases.expect(case, found, code=code, **{"class": kind})

    for protocol in (0, 2, 4, 5):
        path = cases.path(case := f"protocol_{protocol}", "model.pkl")
        path.write_bytes(pickle.dumps(linear, protocol))
        loaded = pickle.loads(path.read_bytes())
        expect(case, loaded, arrays(loaded) if protocol > 2 else {})  # Before 3, bytes are text.

    for codec in (None, "zlib", "gzip", "bz2", "xz", "lzma", "lz4"):
        path = cases.path(case := f"joblib_{codec or 'plain'}", "model.joblib")
        joblib.dump(linear, path, compress=(codec, 3) if codec else 0)
        expect(case, loaded := joblib.load(path), arrays(loaded))

    forest = RandomForestClassifier(1, max_depth=1, random_state=0).fit(x, labels)
    joblib.dump(forest, path := cases.path("forest", "model.joblib"))
    loaded = joblib.load(path)
    tree = {"values": loaded[0].tree_.value, "1": loaded[0].tree_.n_classes}
    found = {f"estimators_.0.tree_.{name}": array for name, array in tree.items()}
    expect("forest", loaded, found | arrays(loaded[0], "estimators_.0."))

    pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, labels)
    skops.io.dump(pipeline[1], path := cases.path("skops", "model.skops"))
    expect("skops", loaded := skops.io.load(path), arrays(loaded))

    joblib.dump(pipeline, path := cases.path("pipeline", "model.joblib"))
    loaded = joblib.load(path)
    steps = [arrays(step, f"steps.{name}.") for name, step in loaded.steps]
    expect("pipeline", loaded, steps[0] | steps[1])

    path = cases.path("cloudpickle", "model.pkl")
    path.write_bytes(cloudpickle.dumps(FunctionTransformer(eval("lambda x: x + 1"))))
    imported = []

    class Watching(pickle.Unpickler):
        def find_class(self, module, name):
            imported.append(f"{module}.{name}")
            return super().find_class(module, name)

    with path.open("rb") as stream:
        loaded = Watching(stream).load()
    expect("cloudpickle", loaded, {}, sorted(n for n in imported if n.startswith("cloudpickle")))


if __name__ == "__main__":
    main()
