import json

import lightgbm
import numpy as np
import pandas as pd
import xgboost

from tests.writers import Cases

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"age": RANDOM.normal(size=60), "ville": pd.Categorical(RANDOM.choice(["a", "b", "c"], 60))}
)
MATRIX = RANDOM.normal(size=(60, 3))
BINARY = ((TABLE.ville == "b") ^ (TABLE.age > 1)).astype(int)
CLASSES = np.argmax(MATRIX, axis=1)

XGBOOST = {
    "binary": ({"objective": "binary:logistic"}, TABLE, BINARY),
    "classes": ({"objective": "multi:softprob", "num_class": 3}, MATRIX, CLASSES),
    "dart": ({"booster": "dart", "rate_drop": 0.5}, MATRIX, MATRIX[:, 0]),
    "linear": ({"booster": "gblinear", "nthread": 1}, MATRIX, MATRIX[:, 0]),
    "vector_leaves": ({"multi_strategy": "multi_output_tree"}, MATRIX, MATRIX[:, :2]),
    "pruned": ({"tree_method": "exact", "gamma": 5, "max_depth": 3}, MATRIX, MATRIX[:, 0]),
}
LIGHTGBM = {
    "binary": ({"objective": "binary"}, TABLE, BINARY),
    "classes": ({"objective": "multiclass", "num_class": 3}, MATRIX, CLASSES),
    "linear": ({"objective": "regression", "linear_tree": True}, MATRIX, MATRIX[:, 0]),
    "stump": ({"objective": "regression", "min_data_in_leaf": 100}, MATRIX, MATRIX[:, 0]),
}


def write_xgboost():
    cases = Cases("xgboost")
    for name, (settings, x, y) in XGBOOST.items():
        data = xgboost.DMatrix(x, y, enable_categorical=True)
        trained = xgboost.train(
            {"max_depth": 2, "verbosity": 0} | settings, data, 1 if name == "classes" else 2
        )
        for form in ("json", "ubj"):
            trained.save_model(path := cases.path(case := f"{name}_{form}", f"model.{form}"))
            loaded = xgboost.Booster(model_file=path)
            dumps = [] if name == "linear" else loaded.get_dump()
            cases.expect(
                case,
                {},
                objective=json.loads(loaded.save_config())["learner"]["objective"]["name"],
                features=loaded.num_features(),
                names=loaded.feature_names,
                leaves=[dump.count("leaf=") for dump in dumps],
                output=loaded.predict(data).shape[1:],
            )


def write_lightgbm():
    cases = Cases("lightgbm")
    small = {"num_leaves": 4, "min_data_in_leaf": 3, "min_data_per_group": 3, "verbose": -1}
    for case, (settings, x, y) in LIGHTGBM.items():
        trained = lightgbm.train(small | settings, lightgbm.Dataset(x, y), 2)
        trained.save_model(path := cases.path(case, "model.txt"))
        loaded = lightgbm.Booster(model_file=path)
        cases.expect(
            case,
            {},
            objective=loaded.params["objective"],
            features=loaded.num_feature(),
            names=loaded.feature_name() if x is TABLE else None,
            leaves=[tree["num_leaves"] for tree in loaded.dump_model()["tree_info"]],
            output=loaded.predict(x).shape[1:],
        )


def main():
    write_xgboost()
    write_lightgbm()


if __name__ == "__main__":
    main()
