"""FedAvg, SCAFFOLD and top-k in a plain loop of PyTorch, each counted by a `Meter`.

python examples/plain_loop.py
"""

import copy
import random

import torch
from torch import nn

import fedcount

CLIENTS, PER_ROUND, ROUNDS = 20, 4, 10
STEPS, RATE = 2, 0.1


def new_model():
    return nn.Sequential(nn.Linear(784, 32), nn.ReLU(), nn.Linear(32, 10))


def schedule():
    """Yields each round's number and its sample of the clients."""
    sampler = random.Random(0)
    for number in range(ROUNDS):
        yield number, sampler.sample(range(CLIENTS), PER_ROUND)


def train(model, client, correction=None):
    """Returns what some steps on the client's made-up data change in each weight."""
    local, data = copy.deepcopy(model), torch.Generator().manual_seed(client)
    for _ in range(STEPS):
        images, labels = torch.randn(8, 784, generator=data), torch.randint(10, [8], generator=data)
        local.zero_grad()
        nn.functional.cross_entropy(local(images), labels).backward()
        for key, weight in local.named_parameters():
            weight.data -= RATE * (weight.grad + (correction[key] if correction else 0))
    return {key: new - model.state_dict()[key] for key, new in local.state_dict().items()}


def add_up(weights, updates, share):
    for update in updates:
        for key, change in update.items():
            weights[key] += share * change


def zeros(model):
    return {key: torch.zeros_like(weight) for key, weight in model.state_dict().items()}


def top_k(update, share):
    """Returns the update with all but the largest changes of each tensor set to zero."""
    masked = {}
    for key, change in update.items():
        kept = change.abs().flatten().topk(max(1, int(share * change.numel()))).indices
        masked[key] = torch.zeros_like(change).put(kept, change.take(kept))
    return masked


def fed_avg(share=None):
    """With a `share`, a client sends only that much of its update."""
    model, meter = new_model(), fedcount.Meter()
    for number, clients in schedule():
        updates = []
        for client in clients:
            update = train(meter.down(model, round=number, client=client), client)
            if share:
                update = top_k(update, share)
            updates.append(meter.up(update, round=number, client=client, sparse=bool(share)))
        add_up(model.state_dict(), updates, 1 / len(clients))
    return meter.recorded


def scaffold():
    model, meter = new_model(), fedcount.Meter()
    control, own = zeros(model), [zeros(model) for _ in range(CLIENTS)]
    for number, clients in schedule():
        updates, changes = [], []
        for client in clients:
            meter.down({"model": model, "control": control}, round=number, client=client)
            update = train(model, client, {key: control[key] - own[client][key] for key in control})
            change = {key: -control[key] - update[key] / (STEPS * RATE) for key in control}
            add_up(own[client], [change], 1)
            meter.up({"update": update, "control": change}, round=number, client=client)
            updates.append(update)
            changes.append(change)
        add_up(model.state_dict(), updates, 1 / len(clients))
        add_up(control, changes, 1 / CLIENTS)
    return meter.recorded


if __name__ == "__main__":
    print(fedcount.compare({"FedAvg": fed_avg(), "SCAFFOLD": scaffold(), "top 1%": fed_avg(0.01)}))
