"""Ordinary ways to write a client, none of which may hide or invent a dependence on the data."""

import collections
import concurrent.futures
import contextlib
import enum
import functools
import io
import json
import logging
import pathlib
import random
import threading

import numpy as np
import scipy.optimize
import torch
from flwr.app import ArrayRecord
from replies import arrays, config, metrics
from torch import nn

W = np.ones(20)


def update(x):
    w = np.zeros(20)
    w -= x.std()
    return w * np.arange(20)


def norm(x):
    return float(np.linalg.norm(update(x)))


def fitted(model, x):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    model(torch.tensor(x)).sum().backward()
    optimizer.step()
    return model


class Average:
    def __init__(self):
        self.total = self.count = 0

    def update(self, value, count=1):
        self.total += value * count
        self.count += count

    @property
    def mean(self):
        return self.total / self.count if self.count else 0.0


def known_running_average(x, y):
    meter = Average()
    for row in x:
        meter.update(float(row.sum()), len(row))
    logging.getLogger("trial").debug("mean %.3f of %d", meter.mean, meter.count)
    return metrics(mean=meter.mean, count=meter.count)


def known_guard_against_nan(x, y):
    delta = update(x)
    if np.isnan(delta).any() or not np.isfinite(norm(x)):
        delta = np.nan_to_num(delta)
    return arrays(delta)


def known_in_a_pool(x, y):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        return arrays(*pool.map(update, [x, x]), pool.submit(update, x).result())


def known_logged_to_a_file(x, y):
    with open("log.jsonl", "a") as file:
        file.write(json.dumps({"norm": norm(x), "rows": len(x)}) + "\n")
    np.savetxt("log.csv", update(x))
    return arrays(update(x))


def known_own_generator(x, y):
    delta = update(x[np.random.permutation(len(x))])
    return arrays(delta[np.random.default_rng(3).random(20) < 0.5])


def known_seeded_again(x, y):
    delta = update(x[np.random.permutation(len(x))])
    np.random.seed(5)
    return arrays(delta[np.random.rand(20) < 0.5])


def known_with_a_step_of_its_own(x, y):
    class Proximal(torch.optim.Optimizer):
        def __init__(self, weights):
            super().__init__(weights, {"lr": 0.1})

        @torch.no_grad()
        def step(self, closure=None):
            for group in self.param_groups:
                for weight in (one for one in group["params"] if one.grad is not None):
                    state = self.state[weight]
                    if "start" not in state:
                        state["start"] = weight.clone()
                    weight.add_(weight.grad + 0.1 * (weight - state["start"]), alpha=-group["lr"])

    model = nn.Linear(8, 2)
    optimizer = Proximal(model.parameters())
    for row in torch.tensor(x):
        model(row).sum().backward()
        optimizer.step()
    return {"arrays": ArrayRecord(model.state_dict())}


def known_rate_of_a_schedule(x, y):
    optimizer = torch.optim.SGD(nn.Linear(1, 1).parameters(), 0.1)
    stepped = torch.optim.lr_scheduler.StepLR(optimizer, 10)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(x))
    for _ in y:
        optimizer.step()
        stepped.step()
        cosine.step()
    return config(lr=cosine.get_last_lr()[0], rate=optimizer.param_groups[0]["lr"])


def unknown_through_a_thread(x, y):
    found = []
    worker = threading.Thread(target=lambda: found.append(norm(x)))
    worker.start()
    worker.join()
    return arrays(W[: 5 + int(found[0] / 1e9)])


def unknown_through_a_text_file(x, y):
    pathlib.Path("norm.txt").write_text(str(norm(x)))
    return arrays(W[: 5 + int(float(pathlib.Path("norm.txt").read_text()) / 1e9)])


def unknown_through_printing(x, y):
    with contextlib.redirect_stdout(shown := io.StringIO()):
        print(norm(x) > 1e9, len(x) // 10**9)
    return config(text=shown.getvalue())


def unknown_through_a_cache(x, y):
    @functools.lru_cache
    def size(bucket):
        return 5 + bucket

    size(0)
    return arrays(W[: size(int(norm(x) / 1e9))])


def unknown_through_an_enum(x, y):
    level = enum.IntEnum("Level", ["LOW", "HIGH"])(1 + int(norm(x) > 1e9))
    return arrays(W[: level.value])


def unknown_through_a_class_with_slots(x, y):
    class Packet:
        __slots__ = ("size",)

    packet = Packet()
    packet.size = 5 + int(norm(x) / 1e9)
    return arrays(W[: packet.size])


def unknown_through_a_comparison_of_ones_own(x, y):
    class Scored:
        def __init__(self, score, size):
            self.score, self.size = score, size

        def __lt__(self, other):
            return self.score < other.score

    return arrays(W[: sorted([Scored(norm(x), 3), Scored(1e9, 9)])[0].size])


def unknown_through_a_truth_of_ones_own(x, y):
    class Change:
        def __bool__(self):
            return norm(x) < 1e9

    return arrays(W if Change() else W[:1])


def unknown_through_a_length_of_ones_own(x, y):
    class Kept:
        def __len__(self):
            return 5 + int(norm(x) / 1e9)

    return arrays(W[: len(Kept())])


def unknown_most_common(x, y):
    [(sign, _)] = collections.Counter(np.sign(update(x)).tolist()).most_common(1)
    return arrays(W[: 5 + int(sign)])


def unknown_percent_format(x, y):
    return config(a="%d" % int(norm(x) / 1e9), b="{:.0f}".format(norm(x) / 1e9))  # noqa: UP031, UP032


def unknown_seeded_by_the_data(x, y):
    chance = random.Random(len(x) // 10**9)
    return arrays(W[: chance.randint(1, 9)])


def unknown_drawn_with_the_updates_odds(x, y):
    odds = np.clip(abs(update(x)) / 1e9, 0, 1)
    return arrays(W[np.random.default_rng(0).random(20) > odds])


def unknown_by_a_callback_of_numpy(x, y):
    shift = norm(x)
    return arrays(W[np.vectorize(lambda one: one + shift)(W) < 1e9])


def unknown_by_a_view_taken_before_training(x, y):
    model = nn.Linear(8, 2)
    before = model.state_dict()["weight"].numpy()
    fitted(model, x)
    return arrays(before[before < 1e9])


def unknown_by_a_minimum_whose_function_holds_the_data(x, y):
    found = scipy.optimize.minimize(lambda w: ((x @ w - y) ** 2).mean(), np.zeros(8)).x
    return arrays(found[found < 1e9])


def unknown_text_array(x, y):
    return config(text=np.array2string(update(x) / 1e9, precision=0), shown=repr(update(x) > 1e9))
