"""Writes two checkpoints of a real training run, 50 steps apart, in bfloat16.

    python benchmarks/checkpoints.py FOLDER     # Needs torch and transformers.

It trains all-MiniLM-L6-v2 to guess masked words in Python's own documentation.
"""

import sys
from pathlib import Path
from pydoc_data.topics import topics

import torch
from safetensors.torch import save_file
from transformers import AutoModelForMaskedLM, AutoTokenizer, DataCollatorForLanguageModeling

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def train(folder):
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForMaskedLM.from_pretrained(MODEL).train()
    texts = [text for topic in topics.values() for text in topic.split("\n\n") if len(text) > 150]
    mask = DataCollatorForLanguageModeling(tokenizer)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5)
    for step in range(1, 101):
        chosen = [texts[index] for index in torch.randint(len(texts), (8,))]
        batch = mask([tokenizer(text, truncation=True, max_length=48) for text in chosen])
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 50 == 0:
            weights = {name: each.detach().bfloat16() for name, each in model.named_parameters()}
            save_file(weights, folder / f"step-{step}.safetensors")


if __name__ == "__main__":
    train(Path(sys.argv[1]))
