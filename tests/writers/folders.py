import os
import tempfile
from pathlib import Path

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "HF_HUB_OFFLINE": "1"}

import mlflow
import peft
import torch
import transformers
import xgboost

from tests.writers import Cases
from tests.writers.boosters import BINARY, TABLE

SCRIPT = """import mlflow


class Echo(mlflow.pyfunc.PythonModel):
    def predict(self, context, model_input, params=None):
        return model_input


mlflow.models.set_model(Echo())
"""


def write_transformers(cases):
    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad"]
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=4,
        num_hidden_layers=2,
        num_attention_heads=1,
        intermediate_size=6,
        max_position_embeddings=5,
        id2label=dict(enumerate(["sad", "calm", "glad"])),
    )
    transformers.BertForSequenceClassification(config).save_pretrained(cases.path("classifier"))
    tokenizer = transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)})
    tokenizer.save_pretrained(cases.path("classifier"))
    pipeline = transformers.pipeline("text-classification", str(cases.path("classifier")))
    model = pipeline.model
    labels = list(model.config.id2label.values())
    cases.expect("classifier", {}, parameters=model.num_parameters(), labels=labels)

    # As Trainer saves them.
    arguments = transformers.TrainingArguments("out", report_to=[])
    torch.save(arguments, cases.path("trainer", "training_args.bin"))

    model.name_or_path = model.config.name_or_path = "team/base"
    adapter = peft.get_peft_model(model, peft.LoraConfig(r=2, task_type="SEQ_CLS"))
    adapter.save_pretrained(cases.path("adapter"), save_embedding_layers=False)
    # Of the card, the front matter is enough: the rest is the library's blank form.
    card = cases.path("adapter", "README.md")
    card.write_text("---".join([*card.read_text().split("---")[:2], "\n"]))
    cases.expect("adapter", {}, parameters=adapter.get_nb_trainable_parameters()[0])


def write_mlflow(cases):
    table = TABLE[["age"]].assign(visits=range(len(TABLE)))
    model = xgboost.XGBClassifier(n_estimators=1, max_depth=1).fit(table, BINARY)
    signature = mlflow.models.infer_signature(table, model.predict(table))
    path = cases.path("mlflow")
    mlflow.xgboost.save_model(model, path, signature=signature, pip_requirements=["xgboost"])
    schema = mlflow.pyfunc.load_model(path).metadata.get_input_schema()
    cases.expect("mlflow", {}, inputs=[[c.name, c.type.to_numpy().name] for c in schema.inputs])

    with tempfile.TemporaryDirectory(dir="/tmp", prefix="script") as folder:
        (script := Path(folder, "echo.py")).write_text(SCRIPT)
        path = cases.path("mlflow_script")
        mlflow.pyfunc.save_model(path, python_model=script, pip_requirements=["mlflow"])
    cases.expect("mlflow_script", {})


def main():
    cases = Cases("folders")
    write_transformers(cases)
    write_mlflow(cases)


if __name__ == "__main__":
    main()
