"""Trains three methods on scikit-learn's digits, and writes the table and figure for a paper.

python examples/accuracy_against_bytes.py [FOLDER]

It needs scikit-learn and matplotlib, and takes seconds. The files go to FOLDER, or else to paper/.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits  # It comes with scikit-learn.

import fedcount

CLIENTS, ROUNDS, STEPS, RATE, HIDDEN = 10, 60, 5, 0.3, 64
TEST_IMAGES, TARGET = 360, 0.9


def split_digits():
    """Returns each client's images and labels, mostly of two or three digits, and a test set."""
    images, labels = load_digits(return_X_y=True)
    images, random = images / 16, np.random.default_rng(0)
    test, train = np.split(random.permutation(len(labels)), [TEST_IMAGES])
    shards = np.array_split(train[np.argsort(labels[train], kind="stable")], 2 * CLIENTS)
    pairs = random.permutation(2 * CLIENTS).reshape(CLIENTS, 2)
    own = [np.concatenate([shards[a], shards[b]]) for a, b in pairs]
    return [(images[part], labels[part]) for part in own], (images[test], labels[test])


def new_model():
    """Every client draws the same first weights from the seed, so they are never sent."""
    random = np.random.default_rng(1)
    shapes = {"hidden": (64, HIDDEN), "output": (HIDDEN, 10)}
    return {key: random.normal(0, 0.15, shape).astype("float32") for key, shape in shapes.items()}


def forward(model, images):
    hidden = np.maximum(images @ model["hidden"], 0)
    return hidden, hidden @ model["output"]


def local_update(model, images, labels):
    """Returns what some steps of gradient descent on a client's images change in each weight."""
    local = {key: weight.astype("float64") for key, weight in model.items()}
    for _ in range(STEPS):
        hidden, logits = forward(local, images)
        error = np.exp(logits - logits.max(axis=1, keepdims=True))
        error /= error.sum(axis=1, keepdims=True)
        error[np.arange(len(labels)), labels] -= 1
        error /= len(labels)
        local["hidden"] -= RATE * images.T @ (error @ local["output"].T * (hidden > 0))
        local["output"] -= RATE * hidden.T @ error
    return {key: (local[key] - model[key]).astype("float32") for key in model}


def top_tenth(values):
    threshold = np.sort(np.abs(values), axis=None)[-(values.size // 10)]
    return np.where(np.abs(values) >= threshold, values, 0)


def scaled_signs(values):
    return np.where(values < 0, -1, 1).astype("float32") * np.abs(values).mean()


def send_dense(send, update, **where):
    send(update, **where)


def send_sparse(send, update, **where):
    """Counts the nonzero values, each with an index of just enough bits."""
    send(update, sparse="packed", **where)


def send_signs(send, update, **where):
    """Counts one bit for each sign, and a whole float for each tensor's scale."""
    send(update, bits=1, **where)
    send({key: np.abs(values).max() for key, values in update.items()}, name="scale", **where)


def with_error_feedback(compress):
    """Returns a compressor of updates, which adds what it left out before to the next one."""
    left_out = {}

    def compressed(update):
        whole = {key: values + left_out.get(key, 0) for key, values in update.items()}
        sent = {key: compress(values) for key, values in whole.items()}
        left_out.update({key: whole[key] - sent[key] for key in whole})
        return sent

    return compressed


# On a busy machine, several threads take many times longer over matrices this small.
@threadpool_limits.wrap(limits=1)
def train(compress, count):
    """Runs FedAvg with the updates compressed both ways, and returns what the Meter recorded."""
    data, (test_images, test_labels) = split_digits()
    model, meter = new_model(), fedcount.Meter()
    on_server, *on_clients = (with_error_feedback(compress) for _ in range(1 + CLIENTS))
    for number in range(1, ROUNDS + 1):
        updates = [on_clients[at](local_update(model, *data[at])) for at in range(CLIENTS)]
        mean = on_server({key: np.mean([one[key] for one in updates], axis=0) for key in model})
        for client, update in enumerate(updates):
            count(meter.up, update, round=number, client=client)
            count(meter.down, mean, round=number, client=client)
        model = {key: model[key] + mean[key] for key in model}
        guesses = forward(model, test_images)[1].argmax(axis=1)
        meter.score(round=number, accuracy=np.mean(guesses == test_labels))
    return meter.recorded


def train_all():
    return {
        "FedAvg": train(lambda values: values, send_dense),
        "top 10%": train(top_tenth, send_sparse),
        "signs": train(scaled_signs, send_signs),
    }


def comparison():
    return fedcount.compare(train_all(), score="accuracy", target=TARGET)


if __name__ == "__main__":
    compared, folder = comparison(), Path(sys.argv[1] if len(sys.argv) > 1 else "paper")
    print(compared)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "accuracy.tex").write_text(compared.to_latex() + "\n", encoding="utf-8")
    for name in ("accuracy.pdf", "accuracy.svg"):
        compared.plot().savefig(folder / name)
    print(f"\nWrote accuracy.tex, accuracy.pdf and accuracy.svg to {folder}")
