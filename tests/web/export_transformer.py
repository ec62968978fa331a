"""Writes tests/fixtures/transformer.onnx with PyTorch's own exporter. It needs torch and onnx."""

from pathlib import Path

import torch
from torch import nn

WIDTH, HEADS = 8, 2


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value, self.output = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, x, mask):
        def heads(y):
            return y.view(y.shape[0], y.shape[1], HEADS, -1).transpose(1, 2)

        scores = heads(self.query(x)) @ heads(self.key(x)).transpose(2, 3) / 2 + mask
        mixed = (scores.softmax(-1) @ heads(self.value(x))).transpose(1, 2)
        return self.output(mixed.reshape(x.shape))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = Attention()
        self.before, self.after = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 16), nn.GELU(), nn.Linear(16, WIDTH))

    def forward(self, x, mask):
        x = x + self.attention(self.before(x), mask)
        return x + self.mlp(self.after(x))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.ModuleList(Block() for _ in range(6))

    def forward(self, x, mask):
        for block in self.layer:
            x = block(x, mask)
        return x


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embeddings, self.encoder = nn.Embedding(32, WIDTH), Encoder()

    def forward(self, ids, mask):
        return self.encoder(self.embeddings(ids), (1 - mask[:, None, None].float()) * -1e4)


if __name__ == "__main__":
    torch.manual_seed(0)
    model, ids = Transformer().eval(), torch.ones(1, 4, dtype=torch.int64)
    for weights in model.parameters():  # The exporter would merge equal ones.
        nn.init.normal_(weights, std=0.2)
    torch.onnx.export(
        model,
        (ids, ids.clone()),
        Path(__file__).parents[1] / "fixtures/transformer.onnx",
        input_names=["input_ids", "attention_mask"],
        output_names=["hidden"],
        dynamic_axes={name: {0: "batch", 1: "length"} for name in ("input_ids", "attention_mask")},
        opset_version=14,
        dynamo=False,
    )
