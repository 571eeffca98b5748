"""A loop that tells a Meter what crosses. Run as a script, it prints the run's JSON."""

import json

import numpy as np

import fedcount


def metered(width=8):
    meter = fedcount.Meter()
    weights = {"kernel": np.ones((width, 4), "float32"), "bias": np.ones(4, "float32")}
    for number in (1, 2, 3):
        for client in (0, 1):
            meter.down(weights, round=number, client=client)
            meter.up(weights, round=number, client=client, bits=8)
    return meter.recorded


def weights(width):
    return {"kernel": np.ones((width, 4), "float32")}


if __name__ == "__main__":
    print(json.dumps(metered().to_dict(), indent=2))
