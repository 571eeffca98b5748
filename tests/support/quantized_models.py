"""Quantizes small models with the real libraries, and describes them: `python THIS FOLDER`.

It runs in a process of its own, on the packages of requirements/quantizers.txt. transformers and
peft import those wherever they find them, which would slow and change every other test.

Each case gets a folder with its files, and with `live.json`, which has the figures that the
library gives and fedcount's reports of the live objects.
"""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

import fedcount


def plain(dtype=torch.float16):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(128, 64), nn.Linear(64, 32, bias=False)).to(dtype)


def replaced(make):
    return nn.Sequential(*map(make, plain()))


def write(folder, stored, **live):
    reports = {name: fedcount.describe(value).to_dict() for name, value in live.items()}
    (folder / "live.json").write_text(json.dumps({"bytes": stored, "reports": reports}))


def save(folder, model, config=None, whole=False):
    state = model.state_dict()
    save_file({key: value.contiguous() for key, value in state.items()}, folder / "m.safetensors")
    torch.save(state, folder / "state.pt")
    if whole:
        torch.save(model, folder / "whole.pt")
    if config:
        (folder / "config.json").write_text(json.dumps({"quantization_config": config}))
    write(folder, sum(value.nbytes for value in state.values()), module=model, state=state)


def bitsandbytes(folder, layer, storage=None, is_sharded=False, **options):
    sys.modules["kernels"] = None  # With it, bitsandbytes looks for a kernel on the Hub.
    import bitsandbytes as bnb

    if storage:
        options["quant_storage"] = getattr(torch, storage)

    def make(old):
        sizes = (old.in_features, old.out_features, old.bias is not None)
        return getattr(bnb.nn, layer)(*sizes, **options).to("cpu")

    model = replaced(make)
    if not is_sharded:
        save(folder, model, whole=True)
        return
    from torch.distributed import fsdp
    from torch.testing._internal.distributed import fake_pg

    stored = sum(value.nbytes for value in model.to(torch.bfloat16).state_dict().values())
    torch.distributed.init_process_group("fake", store=fake_pg.FakeStore(), rank=0, world_size=2)
    wrapped = fsdp.FullyShardedDataParallel(
        model.requires_grad_(False), device_id=torch.device("cpu")
    )
    write(folder, stored, module=wrapped)
    torch.distributed.destroy_process_group()


def parted_from_their_state(folder):
    """Describes bitsandbytes' weights where only the module knows their shapes."""
    import bitsandbytes as bnb
    from bitsandbytes.nn.parametrize import replace_parameter_4bit

    def make(old):
        sizes = (old.in_features, old.out_features, old.bias is not None)
        return bnb.nn.LinearNF4(*sizes, quant_storage=torch.bfloat16).to("cpu")

    stored, parametrized, misstated = replaced(make), plain(), replaced(make)
    for layer in parametrized:
        replace_parameter_4bit(layer, "weight")
    misstated[0].weight.quant_state.shape = torch.Size([64, 64])
    torch.save(dict(misstated.named_parameters()), folder / "misstated.pt")
    detached = {key: parameter.detach() for key, parameter in stored.named_parameters()}
    write(
        folder,
        None,
        detached=detached,
        listed=[tensor.clone() for tensor in detached.values()],
        parameters=parametrized.parameters(),
        named=parametrized.named_parameters(),
        misstated=misstated,
        module=parametrized,
        state=parametrized.state_dict(),
    )


def compressed_tensors(folder, scheme, **changes):
    from compressed_tensors import compressors, quantization

    model, preset = plain(torch.bfloat16), quantization.preset_name_to_scheme(scheme, ["Linear"])
    preset.weights = preset.weights.model_copy(update=changes)
    config = quantization.QuantizationConfig(config_groups={"group_0": preset})
    quantization.apply_quantization_config(model, config)
    for layer in model:
        for name, parameter in layer.named_parameters():
            parameter.data.fill_(1 if "scale" in name else 0)
        compressors.compress_module(layer)
    save(folder, model, config.model_dump(mode="json"))


def fp8(folder):
    from transformers.integrations.finegrained_fp8 import FP8Linear

    def make(old):
        sizes = (old.in_features, old.out_features)
        return FP8Linear(*sizes, block_size=(32, 32), has_bias=old.bias is not None)

    save(folder, replaced(make))


def torchao(folder, config):
    from torchao import quantization
    from torchao.prototype import mx_formats
    from torchao.prototype.safetensors import safetensors_support

    model = plain(torch.bfloat16)
    quantization.quantize_(model, (vars(quantization) | vars(mx_formats))[config]())
    state = model.state_dict()
    flat, metadata = safetensors_support.flatten_tensor_state_dict(state)
    save_file({k: v.contiguous() for k, v in flat.items()}, folder / "m.safetensors", metadata)
    torch.save(state, folder / "state.pt")
    write(folder, sum(value.nbytes for value in flat.values()), module=model, state=state)


def mlx(folder, second, **first):
    from mlx import nn as mlx_nn
    from mlx.utils import tree_flatten

    model = mlx_nn.Sequential(mlx_nn.Linear(128, 64), mlx_nn.Linear(64, 32, bias=False))
    config = first | {"layers.1": second}
    mlx_nn.quantize(model, class_predicate=lambda path, _: path and config.get(path, first))
    model.save_weights(str(folder / "m.safetensors"))
    (folder / "config.json").write_text(json.dumps({"quantization": config}))
    trainable = sum(array.size for _, array in tree_flatten(model.trainable_parameters()))
    (folder / "trainable.txt").write_text(str(trainable))
    write(folder, sum(array.nbytes for _, array in tree_flatten(model.parameters())), module=model)


def main(root):
    from tests.support.quantized_cases import CASES

    for name, (maker, options, _) in CASES.items():
        (root / name).mkdir()
        globals()[maker](root / name, **options)
    parted_from_their_state(root)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
