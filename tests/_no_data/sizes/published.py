"""What clients send under published ways to train and to compress."""

import base64
import copy
import gzip
import io
import itertools
import math
import pickle
import random
import struct
import time
from collections import OrderedDict

import numpy as np
import scipy.sparse
import torch
from flwr.app import ArrayRecord
from replies import arrays, config, metrics
from torch import nn
from torch.nn.utils import parameters_to_vector, prune
from torch.utils.data import DataLoader, TensorDataset


def network():
    return nn.Sequential(nn.Linear(8, 6), nn.ReLU(), nn.Linear(6, 5))


def batches(x, y):
    return DataLoader(TensorDataset(torch.tensor(x), torch.tensor(y)), 20, shuffle=True)


def trained(x, y, model=None, penalty=lambda model: 0):
    model = model or network()
    optimizer = torch.optim.SGD((p for p in model.parameters() if p.requires_grad), 0.1, 0.9)
    for inputs, labels in batches(x, y):
        optimizer.zero_grad()
        (nn.functional.cross_entropy(model(inputs), labels) + penalty(model)).backward()
        optimizer.step()
    return model


def update(x, y):
    before = network()
    after = trained(x, y, copy.deepcopy(before))
    return (flat(after) - flat(before)).numpy()


def flat(model):
    return parameters_to_vector(model.parameters()).detach()


def state(model):
    return {"arrays": ArrayRecord(model.state_dict())}


def known_proximal_term(x, y):
    start = [p.detach().clone() for p in network().parameters()]

    def penalty(model):
        return sum((p - q).norm(2) for p, q in zip(model.parameters(), start, strict=True))

    return state(trained(x, y, penalty=penalty))


def known_shared_layers(x, y):
    kept = trained(x, y).state_dict().items()
    return {"arrays": ArrayRecord(OrderedDict((k, v.half()) for k, v in kept if "2." not in k))}


def known_normalized_by_steps(x, y):
    steps = len(batches(x, y))
    weight = (steps - 0.9 * (1 - 0.9**steps) / 0.1) / 0.1
    return arrays(update(x, y) / weight) | metrics(weight=weight)


def known_fisher_diagonal(x, y):
    model = network()
    fisher = {name: torch.zeros_like(p) for name, p in model.named_parameters()}
    for inputs, labels in batches(x, y):
        model.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        for name, p in model.named_parameters():
            fisher[name] += p.grad.data**2 * len(labels) / len(y)
    return {"arrays": ArrayRecord(fisher)}


def known_stochastic_levels(x, y):
    delta = update(x, y)
    scaled = np.abs(delta) / np.linalg.norm(delta) * 15
    levels = np.floor(scaled) + (np.random.rand(*delta.shape) < scaled % 1)
    return arrays((np.sign(delta) * levels).astype("int8"), [np.linalg.norm(delta)])


def known_ternary(x, y):
    delta = torch.tensor(update(x, y))
    kept = torch.bernoulli(delta.abs() / delta.abs().max())
    return arrays((delta.sign() * kept).to(torch.int8)) | metrics(scale=delta.abs().max().item())


def known_count_sketch(x, y):
    delta, chance = update(x, y), np.random.default_rng(1)
    table = np.zeros((3, 10), "float32")
    for row in table:
        np.add.at(row, chance.integers(0, 10, delta.size), delta * chance.choice([-1, 1], 89))
    return arrays(table)


def known_random_k(x, y):
    delta = update(x, y)
    chosen = np.random.choice(delta.size, 9, replace=False)
    others = random.sample(range(delta.size), 4)
    return arrays(delta[chosen], delta[others], delta[torch.randperm(89)[:5].numpy()])


def known_top_k_of_each_layer(x, y):
    sent = []
    for p in trained(x, y).parameters():
        _, at = torch.topk(p.data.abs().view(-1), max(1, p.numel() // 4))
        sent += [at.int(), p.data.view(-1).gather(0, at)]
    return arrays(*sent)


def known_low_rank(x, y):
    u, s, v = torch.svd_lowrank(trained(x, y)[0].weight.detach(), q=2)
    return arrays(u * s, v)


def known_codebook(x, y):
    delta = update(x, y)
    centres = np.quantile(delta, np.linspace(0, 1, 4))
    for _ in range(3):
        nearest = np.abs(delta[:, None] - centres).argmin(1)
        for at in range(4):
            centres[at] = delta[nearest == at].sum() / max(1, (nearest == at).sum())
    return arrays(centres, nearest.astype("uint8"))


def known_mean_of_each_sign(x, y):
    delta = update(x, y)
    means = float(delta[delta > 0].mean()), float(np.mean(delta[delta <= 0]))
    return arrays(np.packbits(delta > 0), np.array(means, "float32"))


def known_noised_and_clipped(x, y):
    delta = update(x, y)
    norm = np.linalg.norm(delta)
    if norm > 1:
        delta = delta / norm
    return arrays((delta + np.random.normal(0, 0.1 / len(x), delta.shape)).astype("float32"))


def known_pruned_but_dense(x, y):
    model = trained(x, y)
    prune.l1_unstructured(model[0], "weight", amount=0.5)
    prune.remove(model[0], "weight")
    return state(model)


def known_packed_by_hand(x, y):
    delta = update(x, y)
    return config(
        packed=struct.pack(f"{delta.size}f", *delta),
        text=base64.b64encode(delta.astype("float16").tobytes()).decode(),
        pickled=pickle.dumps({"delta": delta, "version": 3}),
    )


def known_best_epoch(x, y):
    model, best, kept = network(), math.inf, None
    for _ in range(3):
        loss = sum(model(inputs).square().mean().item() for inputs, _ in batches(x, y))
        if loss < best:
            best, kept = loss, copy.deepcopy(trained(x, y, model).state_dict())
    model.load_state_dict(kept)
    return state(model) | metrics(best=best)


def known_checkpoint_read_back(x, y):
    torch.save({"model": trained(x, y).state_dict(), "width": 6}, "last.pt")
    saved = torch.load("last.pt")
    return {"arrays": ArrayRecord(saved["model"])}


def known_accuracy_and_time(x, y):
    model, right, seen, started = network(), 0, 0, time.time()
    with torch.no_grad():
        for inputs, labels in batches(x, y):
            right += (torch.max(model(inputs), 1)[1] == labels).sum().item()
            seen += labels.size(0)
    return config(share=round(100 * right / seen, 2), seconds=time.time() - started)


def known_count_of_each_class(x, y):
    return metrics(counts=[int((y == label).sum()) for label in range(5)])


def unknown_levels_that_follow_the_loss(x, y):
    loss = nn.functional.cross_entropy(network()(torch.tensor(x)), torch.tensor(y)).item()
    bits = math.ceil(math.log2(4 * math.sqrt(2 / loss) + 1))
    levels = np.unpackbits((update(x, y) > 0).astype("uint8")[:, None], axis=1)
    return arrays(np.packbits(levels[:, -bits:]))


def unknown_runs_of_signs(x, y):
    return arrays([len(list(run)) for _, run in itertools.groupby(update(x, y) > 0)])


def unknown_sparse_matrix(x, y):
    matrix = scipy.sparse.csr_matrix(update(x, y).round(1))
    return arrays(matrix.data, matrix.indices)


def unknown_sparse_tensor_saved(x, y):
    torch.save(torch.tensor(update(x, y)).relu().to_sparse(), file := io.BytesIO())
    return config(blob=file.getvalue())


def unknown_gzip_file(x, y):
    with gzip.GzipFile(fileobj=(file := io.BytesIO()), mode="wb") as packed:
        packed.write(update(x, y).tobytes())
    return config(blob=file.getvalue())


def unknown_pickled_positions(x, y):
    return config(blob=pickle.dumps((update(x, y).argsort()[:4] * 100).tolist()))


def unknown_varints(x, y):
    sent = bytearray()
    for value in (np.abs(update(x, y))[:3] * 1e4).astype(int).tolist():
        sent += value.to_bytes((value.bit_length() + 7) // 8, "little")
    return config(blob=bytes(sent))


def unknown_until_the_error_is_small(x, y):
    rest, sent = update(x, y), []
    while np.linalg.norm(rest) > 0.05 and len(sent) < 5:
        sent.append(np.sign(rest))
        rest = rest - np.abs(rest).mean() * sent[-1]
    return arrays(np.ones(3), *sent)


def unknown_neurons_that_matter(x, y):
    weight = trained(x, y)[0].weight.detach()
    norms = weight.norm(dim=1)
    return arrays(weight.index_select(0, torch.where(norms > norms.mean())[0]))


def unknown_layers_in_a_budget(x, y):
    layers = sorted(trained(x, y).parameters(), key=lambda p: -p.grad.norm().item())
    sent, room = [], 50
    for layer in layers:
        if layer.numel() <= room:
            sent, room = [*sent, layer.detach()], room - layer.numel()
    return arrays(np.concatenate([one.ravel() for one in sent]))


def unknown_frozen_once_settled(x, y):
    model = trained(x, y)
    model[0].weight.requires_grad = bool(model[0].weight.grad.norm() > 0.01)
    return arrays(*[p.detach() for p in model.parameters() if p.requires_grad])


def unknown_frozen_by_a_call(x, y):
    model = trained(x, y)
    model[0].requires_grad_(model[0].weight.grad.norm().item() > 0.01)
    return arrays(*[p.detach() for p in model.parameters() if p.requires_grad])


def unknown_pruned_then_gathered(x, y):
    model = trained(x, y)
    prune.global_unstructured(
        [(model[0], "weight"), (model[2], "weight")], prune.L1Unstructured, amount=0.5
    )
    return arrays(model[0].weight.detach()[model[0].weight_mask.bool()])


def unknown_pruned_by_the_datas_scores(x, y):
    model = network()
    scores = torch.tensor(x).abs().mean(0).expand(6, 8)
    prune.l1_unstructured(model[0], "weight", 0.5, importance_scores=scores)
    return state(model)


def unknown_dropped_after_shuffling(x, y):
    delta = update(x, y)
    return arrays(delta[(torch.rand(delta.size) < 0.5).numpy()])


def unknown_narrowest_dtype(x, y):
    levels = np.round(update(x, y) * 1000).astype(int)
    for dtype in ("int8", "int16", "int32"):
        if np.abs(levels).max() <= np.iinfo(dtype).max:
            break
    return arrays(levels.astype(dtype))


def unknown_by_an_optimizers_moments(x, y):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.tensor(x)).sum().backward()
    optimizer.step()
    moments = optimizer.state_dict()["state"][0]["exp_avg"]
    return arrays(moments[moments.abs() < 1e9])


def unknown_by_a_moving_average(x, y):
    average = torch.optim.swa_utils.AveragedModel(network())
    average.update_parameters(trained(x, y))
    weights = flat(average)
    return arrays(weights[weights.abs() < 1e9])


def unknown_by_a_rate_that_a_plateau_lowers(x, y):
    optimizer = torch.optim.SGD(network().parameters(), 0.1)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=0)
    for _ in range(3):
        schedule.step(float(x.mean()))
    return arrays(np.ones(int(1000 * optimizer.param_groups[0]["lr"])))


def unknown_by_a_rate_that_each_batch_lowers(x, y):
    optimizer = torch.optim.SGD(network().parameters(), 0.1)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 10)
    for _ in y:
        optimizer.step()
        schedule.step()
    return arrays(np.ones(int(1000 * schedule.get_last_lr()[0])))


def unknown_by_running_statistics(x, y):
    norm = nn.BatchNorm1d(8)
    norm(torch.tensor(x))
    return arrays(norm.running_var[norm.running_var < 1e9])


def unknown_by_a_function_that_a_model_applies(x, y):
    model, kept = trained(x, y), []
    model.apply(lambda layer: kept.extend(p.data[p < 1e9] for p in layer.parameters(False)))
    return arrays(*kept)
