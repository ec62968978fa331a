import argparse
import copy
import io
import os
import pickle
import struct
import tarfile
import zipfile
from functools import partial

import ml_dtypes
import numpy as np
import torch
import torch.distributed.checkpoint as distributed
from huggingface_hub import save_torch_state_dict
from torch import nn

from tests.writers import Cases


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 3))
        self.register_buffer("shift", torch.randn(3))
        self.scale = torch.randn(3)

    def forward(self, x):
        return torch.relu(x @ self.weight + self.shift) * self.scale


def numpy(tensor):
    tensor = tensor.detach().contiguous()
    name = str(tensor.dtype).removeprefix("torch.")
    flat = tensor.reshape(-1).view(torch.uint8).numpy() if tensor.numel() else np.zeros(0, "u1")
    return flat.view(getattr(ml_dtypes, name, name)).reshape(tensor.shape)


def flatten(value, prefix=""):
    if isinstance(value, torch.Tensor):
        return {prefix[:-1] or "tensor": numpy(value)}
    if isinstance(value, nn.Module):
        value = value.state_dict()
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    items = value.items() if isinstance(value, dict) else ()
    return {k: v for key, item in items for k, v in flatten(item, f"{prefix}{key}.").items()}


def count(module):
    return sum(each.numel() for each in module.parameters())


def first_form(path, values):
    """No release that writes this form still installs, but PyTorch reads it."""
    dumps = partial(pickle.dumps, protocol=2)
    storage = dumps((1, "cpu", torch.FloatStorage)) + struct.pack("<q", 6) + values.tobytes()
    tensor = dumps((2, 1, torch.FloatTensor)) + struct.pack("<6q", 2, 2, 3, 3, 1, 0)
    members = {
        "sys_info": dumps({}),
        "pickle": b"\x80\x02}X\1\0\0\0wX\1\0\0\0002Qs.",
        "tensors": dumps(1) + tensor,
        "storages": dumps(1) + storage + dumps([]),
    }
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        for name, data in members.items():
            (member := tarfile.TarInfo(name)).size, member.mtime = len(data), 0.5
            archive.addfile(member, io.BytesIO(data))


def main():
    torch.manual_seed(0)
    cases = Cases("pytorch")

    def save(case, value, parameters, name="model.pt", code=(), **options):
        torch.save(value, path := cases.path(case, name), **options)
        loaded = torch.load(path, weights_only=False)
        cases.expect(case, flatten(loaded), parameters=parameters, code=code)

    net = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.ReLU(), nn.Linear(3, 2))
    optimizer = torch.optim.Adam(net[3].parameters())
    net(torch.randn(5, 4)).sum().backward()
    optimizer.step()
    save("state_dict", net.state_dict(), count(net))
    save("protocol_4", net[0].state_dict(), count(net[0]), pickle_protocol=4)
    save("module", net, count(net))
    checkpoint = {
        "epoch": 3,
        "model": net[3].state_dict(),
        "optimizer": optimizer.state_dict(),
        "losses": [0.5, np.float64(0.25)],
        "args": argparse.Namespace(rate=0.1),
        "rng_state": torch.get_rng_state()[:16].clone(),
    }
    save("checkpoint", checkpoint, count(net[3]), "last.ckpt")
    save("optimizer", optimizer.state_dict(), 0, "optimizer.pt")

    base = torch.randn(4, 6)
    views = {"all": base, "tied": base, "turned": base.T, "rows": base[1:3], "column": base[:, 2]}
    views |= {"spread": base[0].expand(3, 6), "one": base[3, 5], "none": torch.zeros(0, 2)}
    save("views", views, base.numel())
    save("older_form", views, base.numel(), "model.pth", _use_new_zipfile_serialization=False)
    names = ["bfloat16", "float16", "float64", "float8_e4m3fn", "complex64"]
    names += ["int8", "int64", "uint16", "bool"]
    typed = {name: torch.arange(4).to(getattr(torch, name)) for name in names}
    save("types", typed, 4 * len(names))

    with (
        zipfile.ZipFile(cases.path("views", "model.pt")) as source,
        zipfile.ZipFile(path := cases.path("zipped_again", "model.pt"), "w") as target,
    ):
        for name in reversed(source.namelist()):
            target.writestr(name, source.read(name), zipfile.ZIP_DEFLATED)
    cases.expect("zipped_again", flatten(torch.load(path)), parameters=base.numel(), code=[])

    folder, linear = cases.path("sharded"), nn.Sequential(net[0], net[3])
    save_torch_state_dict(linear.state_dict(), folder, max_shard_size=60, safe_serialization=False)
    loaded = {k: v for path in folder.glob("*.bin") for k, v in torch.load(path).items()}
    cases.expect("sharded", flatten(loaded), parameters=count(linear), code=[])

    first_form(path := cases.path("first_form", "model.pth"), np.arange(6, dtype="f4"))
    cases.expect("first_form", flatten(torch.load(path, weights_only=False)), parameters=6, code=[])

    own = Net()
    torch.jit.script(own).save(path := cases.path("torchscript", "model.pt"))
    loaded = torch.jit.load(path)
    arrays = flatten(loaded.state_dict() | {"scale": loaded.scale})
    cases.expect("torchscript", arrays, parameters=count(loaded), code=["TorchScript"])

    shapes = {"x": {0: torch.export.Dim("batch")}}
    program = torch.export.export(own, (torch.randn(2, 4),), dynamic_shapes=shapes)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(program, path := cases.path("exported", "model.pt2"))
    loaded = torch.export.load(path)
    arrays = flatten(loaded.state_dict | loaded.constants)
    cases.expect("exported", arrays, parameters=count(loaded), code=[])

    head, worst = net[3], torch.tensor(torch.inf)
    kept = {"state_dict": head.state_dict(), "model_ema": copy.deepcopy(head).state_dict()}
    kept["hyper_parameters"] = {"class_weights": torch.ones(2)}
    records = {"best_loss": worst, "callbacks": {"ModelCheckpoint": {"kth_value": worst}}}
    torch.save(kept | records, path := cases.path("records", "last.ckpt"))
    loaded = {key: value for key, value in torch.load(path).items() if key in kept}
    cases.expect("records", flatten(loaded), parameters=count(head), code=[])

    state = {"model": head.state_dict(), "optimizer": {"exp_avg": torch.ones(2)}, "step": 3}
    distributed.save(state, checkpoint_id=os.path.relpath(folder := cases.path("distributed")))
    distributed.load(state, checkpoint_id=folder)
    cases.expect("distributed", flatten(state), parameters=count(head), code=[])


if __name__ == "__main__":
    main()
