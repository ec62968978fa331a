"""Python pickles, also as joblib, cloudpickle and skops write them. None is ever loaded."""
