import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

from tests.writers import Cases


def main():
    cases, random = Cases("gguf"), np.random.default_rng(0)

    def write(case, tensors, alignment=None, **options):
        writer = gguf.GGUFWriter(cases.path(case, "model.gguf"), "llama", **options)
        writer.add_name("tiny")
        writer.add_block_count(2)
        writer.add_layer_norm_rms_eps(0.5)
        writer.add_token_list([f"t{number}" for number in range(70)])
        writer.add_array("sizes", [1, 2, 3])
        if alignment:
            writer.add_custom_alignment(alignment)
        for name, (array, kind) in tensors.items():
            writer.add_tensor(name, array, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        found = [t for path in cases.path(case).iterdir() for t in gguf.GGUFReader(path).tensors]
        cases.expect(
            case,
            {
                t.name: gguf.dequantize(t.data, t.tensor_type) if t.data.dtype == "u1" else t.data
                for t in found
            },
            parameters=sum(int(t.n_elements) for t in found),
            types={t.name: t.tensor_type.name.lower() for t in found if t.data.dtype == "u1"},
            code=[],
        )

    def plain():
        return {
            "token_embd.weight": (random.normal(size=(5, 4)).astype("f2"), None),
            "blk.0.attn_norm.weight": (random.normal(size=8).astype("f4"), None),
            "output.weight": (random.normal(size=(2, 3)).astype("f4"), None),
        }

    write("plain", plain(), alignment=64)
    write("big_endian", plain(), endianess=gguf.GGUFEndian.BIG)
    write("split", plain(), split_max_tensors=2)
    # The package cannot quantize to most types. Small bytes make blocks with finite scales.
    blocks = {
        f"blk.0.{kind.name.lower()}": (random.integers(0, 120, (2, size), "u1"), kind)
        for kind, (count, size) in gguf.GGML_QUANT_SIZES.items()
        if count > 1 and kind not in (Type.Q8_1, Type.Q8_K, Type.Q1_0)  # Nor dequantize these.
    }
    write("quantized", blocks)


if __name__ == "__main__":
    main()
