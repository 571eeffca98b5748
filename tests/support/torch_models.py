"""PyTorch modules, each with a trap for whoever counts it."""

import contextlib
import warnings

import torch
from torch import nn
from torch.ao import quantization
from torch.nn.utils import parametrizations, prune


@contextlib.contextmanager
def quietly():
    """PyTorch warns that its quantization and TorchScript are deprecated."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def linear():
    return nn.Linear(100, 10)


def batch_norm():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8))


def non_persistent():
    model = linear()
    model.register_buffer("cache", torch.ones(500), persistent=False)
    return model


def tied():
    model = nn.Sequential(nn.Embedding(50, 4), nn.Linear(4, 50, bias=False))
    model[1].weight = model[0].weight
    return model


def shared_layer():
    layer = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    layer.register_buffer("cache", torch.ones(5), persistent=False)
    return nn.Sequential(layer, nn.ReLU(), layer)


def frozen():
    model = nn.Sequential(linear(), nn.Linear(10, 2))
    model[0].requires_grad_(False)
    return model


def views():
    """Two halves of one storage, as an RNN's flat weights are."""
    model, flat = nn.Module(), torch.randn(24)
    model.first, model.second = (nn.Parameter(half.view(3, 4)) for half in flat.chunk(2))
    return model


def lazy():
    return nn.Sequential(nn.LazyLinear(10), nn.LayerNorm(10))


def pruned():
    return prune.l1_unstructured(linear(), "weight", amount=0.9)


def spectral_norm():
    return nn.utils.spectral_norm(linear())


def parametrized():
    return nn.Sequential(
        parametrizations.spectral_norm(linear()),
        parametrizations.weight_norm(linear()),
        parametrizations.orthogonal(nn.Linear(4, 4)),
    )


def dynamic_int8():
    return quantization.quantize_dynamic(nn.Sequential(linear(), nn.LayerNorm(10)), {nn.Linear})


def dynamic_lstm():
    return quantization.quantize_dynamic(nn.Sequential(nn.LSTM(4, 3)), {nn.LSTM})


def static_int8():
    model = nn.Sequential(quantization.QuantStub(), nn.Conv2d(3, 8, 3), nn.Linear(4, 2)).eval()
    model.qconfig = quantization.get_default_qconfig(torch.backends.quantized.engine)
    return quantization.convert(quantization.prepare(model))


def quantization_aware():
    model = nn.Sequential(linear())
    model.qconfig = quantization.get_default_qat_qconfig(torch.backends.quantized.engine)
    return quantization.prepare_qat(model)


def embedding_of_4_bits():
    model = nn.Sequential(nn.EmbeddingBag(10, 8))
    model[0].qconfig = quantization.float_qparams_weight_only_qconfig_4bit
    return quantization.convert(quantization.prepare(model))


def distilgpt2():
    """Has the published model's shapes, on the meta device."""
    import transformers

    with torch.device("meta"):
        return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6))


def lora(targets=("c_attn",)):
    import peft

    config = peft.LoraConfig(r=8, target_modules=list(targets), task_type="CAUSAL_LM")
    return peft.get_peft_model(distilgpt2(), config)


def stepped(model, optimizer=torch.optim.Adam, **options):
    """Returns an optimizer of `model` that has taken one step."""
    made = optimizer(model.parameters(), **options)
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    made.step()
    return made


def checkpoint():
    model = batch_norm()
    optimizer = stepped(model)
    return {
        "epoch": 3,
        "solver": optimizer.state_dict(),
        "net": model.state_dict(),
        "schedule": torch.optim.lr_scheduler.StepLR(optimizer, 2).state_dict(),
        "loss": model[0].bias.sum(),
        "random": torch.get_rng_state(),
        "note": "text",
    }


def elements(inventory):
    """Returns the elements of each role."""
    return {role: held.elements for role, held in inventory.group_by("role").items()}
