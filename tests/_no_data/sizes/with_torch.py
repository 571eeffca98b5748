"""PyTorch."""

import copy
import io

import numpy as np
import opacus
import torch
from flwr.app import ArrayRecord
from replies import arrays, config, metrics
from torch import nn


class Rows(torch.utils.data.Dataset):
    def __init__(self, x, y):
        self.x, self.y = torch.tensor(x), torch.tensor(y)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, at):
        return self.x[at], self.y[at]


def train(model, x, y):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    for inputs, labels in torch.utils.data.DataLoader(Rows(x, y), batch_size=8):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return model, optimizer


def network():
    return nn.Sequential(nn.Linear(8, 30), nn.BatchNorm1d(30), nn.Linear(30, 5))


def state(model):
    return {"arrays": ArrayRecord(model.state_dict())}


def known_model(x, y):
    return state(train(network(), x, y)[0])


def known_gradients(x, y):
    model, _ = train(network(), x, y)
    return arrays(*[p.grad for p in model.parameters() if p.grad is not None])


def known_moments(x, y):
    _, optimizer = train(network(), x, y)
    return arrays(*[one["exp_avg"] for one in optimizer.state.values()])


def unknown_one_for_each_batch(x, y):
    return arrays(np.ones(int(train(network(), x, y)[0][1].num_batches_tracked)))


def unknown_one_for_each_step(x, y):
    first, *_ = train(network(), x, y)[1].state.values()
    return arrays(np.ones(int(first["step"])))


def known_share_of_large_weights(x, y):
    weight = train(network(), x, y)[0][0].weight.detach()
    large = (weight.abs() > 0.1).sum()
    return arrays(weight / large) | metrics(share=large.item() / weight.numel())


def known_own_step(x, y):
    model = network()
    loss = model(torch.tensor(x)).sum()
    for p, g in zip(
        model.parameters(), torch.autograd.grad(loss, model.parameters()), strict=False
    ):
        p.data = p.data - 0.1 * g
        p.data.add_(loss.detach())
    return state(model)


def known_loss_that_starts_at_zero(x, y):
    model, loss = network(), torch.tensor(0.0)
    loss += nn.CrossEntropyLoss()(model(torch.tensor(x)), torch.tensor(y))
    (0.1 * model[0].weight.norm() + loss).backward()
    return state(model) | metrics(loss=loss.item())


def known_opacus(x, y):
    model, engine = nn.Linear(8, 5), opacus.PrivacyEngine(accountant="rdp")
    model, optimizer, batches = engine.make_private(
        module=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.1),
        data_loader=torch.utils.data.DataLoader(Rows(x, y), batch_size=40),
        noise_multiplier=1.0,
        max_grad_norm=1.0,
    )
    for inputs, labels in batches:
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    return state(model) | metrics(epsilon=engine.get_epsilon(1e-5))


def known_masked(x, y):
    w = train(network(), x, y)[0][0].weight.detach()
    return arrays(w * (w.abs() >= w.abs().flatten().topk(9).values[-1].item()))


def known_saved_to_bytes(x, y):
    torch.save(train(network(), x, y)[0].state_dict(), buffer := io.BytesIO())
    return config(blob=buffer.getvalue())


def unknown_sparse_change(x, y):
    before = network()
    after, _ = train(copy.deepcopy(before), x, y)
    change = (after[0].weight - before[0].weight).detach()
    return arrays(change[change.abs() > 0.2])


def unknown_layers_that_moved(x, y):
    model, _ = train(network(), x, y)
    return arrays(*[p.detach() for p in model.parameters() if p.norm() > 3])


def unknown_rows_that_the_data_touched(x, y):
    table = nn.Embedding(100, 4)
    table(torch.tensor(y)).sum().backward()
    return arrays(table.weight.grad.abs().sum(1).nonzero())


class Wide(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.last = nn.Linear(width, 4), nn.Linear(4, 5)


def unknown_input_width(x, y):
    return state(Wide(x.shape[1]))


def known_width_that_loaded_weights_settle(x, y):
    model = Wide(x.shape[1])
    model.load_state_dict(Wide(8).state_dict())
    return state(train_on(model, *map(torch.tensor, (x, y))))


def train_on(model, inputs, labels):
    model.last(model.first(inputs)).sum().backward()
    return model


def unknown_layer_that_moved_most(x, y):
    before = network()
    after, _ = train(copy.deepcopy(before), x, y)
    pairs = zip(after.named_parameters(), before.parameters(), strict=False)
    moves = {name: (new - old).norm().item() for (name, new), old in pairs}
    name = sorted(moves, key=moves.get)[-1]
    return arrays(after.state_dict()[name])


def unknown_activations_of_a_hook(x, y):
    model, kept = network(), {}
    model[0].register_forward_hook(lambda *args: kept.update(out=args[2].detach()))
    train(model, x, y)
    return {"arrays": ArrayRecord(kept)}


def unknown_gradients_of_a_hook(x, y):
    model, kept = network(), []
    model[0].bias.register_hook(lambda gradient: kept.append(gradient.clone()))
    train(model, x, y)
    return arrays(*kept)


class Remembering(nn.Linear):
    def __init__(self):
        super().__init__(8, 5)
        self.register_buffer("mean", torch.zeros(1))

    def forward(self, inputs):
        self.mean = inputs.mean(0)
        return super().forward(inputs)


def unknown_buffer_that_forward_sets(x, y):
    return state(train(Remembering(), x, y)[0])


def unknown_pruned_rows(x, y):
    model = network()
    model[0].weight.data = model[0].weight.data[torch.tensor(y).unique()]
    return state(model)


def known_moments_after_a_scaled_step(x, y):
    model, scaler = nn.Linear(8, 1), torch.amp.GradScaler("cpu", init_scale=1.0)
    optimizer = torch.optim.Adam(model.parameters())
    scaler.scale(model(torch.tensor(x)).mean()).backward()
    scaler.step(optimizer)
    return arrays(*[one["exp_avg"] for one in optimizer.state.values()])


def unknown_lazy_layer(x, y):
    return state(train(nn.Sequential(nn.LazyLinear(5)), x, y)[0])


def unknown_activations(x, y):
    return arrays(network()(torch.tensor(x)).detach().numpy())


class Summing(torch.optim.Optimizer):
    def step(self):
        for weight in self.param_groups[0]["params"]:
            kept = self.state[weight]
            if "sum" not in kept:
                kept["sum"] = torch.zeros_like(weight)
            kept["sum"].add_(weight.grad)


def known_state_of_an_own_optimizer(x, y):
    model = nn.Linear(8, 5)
    optimizer = Summing(model.parameters(), {})
    model(torch.tensor(x)).sum().backward()
    optimizer.step()
    return arrays(*[one["sum"] for one in optimizer.state_dict()["state"].values()])


def unknown_data_that_a_weight_is_added_to_in_place(x, y):
    return arrays(torch.tensor(x).add_(torch.ones(8)))


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head, self.spare = nn.Linear(8, 4), nn.Linear(4, 5), nn.Linear(4, 9)

    def forward(self, inputs, has_both=False):
        self.features = self.body(inputs).relu()
        return (
            (self.head(self.features), self.spare(self.features))
            if has_both
            else self.head(self.features)
        )


def gradients(model):
    return arrays(*[p.grad for p in model.parameters() if p.grad is not None])


def known_gradients_without_a_layer_that_is_not_called(x, y):
    return gradients(train(TwoHeads(), x, y)[0])


def unknown_gradients_beside_an_output_that_is_not_used(x, y):
    model = TwoHeads()
    model(torch.tensor(x), has_both=True)[0].sum().backward()
    return gradients(model)


def unknown_features_that_forward_keeps(x, y):
    return arrays(train(TwoHeads(), x, y)[0].features.detach())


def unknown_model_in_the_datas_dtype(x, y):
    inputs = torch.tensor(x)
    return state(network().to(inputs.device, inputs.dtype))


def unknown_repeats(x, y):
    weight = train(network(), x, y)[0][2].bias.detach()
    return arrays(torch.repeat_interleave((weight > 0).long()))


def unknown_dtype_of_a_count(x, y):
    return arrays(torch.tensor(torch.tensor(y).sum().item()))


def unknown_width_read_back_from_a_layer(x, y):
    return state(nn.Linear(2, min(16, Wide(x.shape[1]).first.in_features)))


def unknown_sparse_gradient(x, y):
    table = nn.Embedding(9, 4, sparse=True)
    table(torch.tensor(y)).sum().backward()
    return arrays(table.weight.grad._values())


def unknown_step_that_widens(x, y):
    return arrays(torch.zeros(8) + torch.tensor(x).double().mean(0))


def unknown_width_that_is_a_product(x, y):
    return state(Wide(np.prod(x.shape[1:])))


def unknown_gradients_that_may_be_unused(x, y):
    model = TwoHeads()
    loss = model(torch.tensor(x)).sum()
    found = torch.autograd.grad(loss, list(model.parameters()), allow_unused=True)
    return arrays(*[one for one in found if one is not None])


def known_numpy_step_beside_pytorch(x, y):
    return arrays(np.zeros(8) - 0.1 * x.transpose().dot(y))
