"""Seeds the generators that an app may sample with, so that it sends the same twice."""

import contextlib
import random
import sys
from collections.abc import Iterator

import numpy as np

from fedcount._rehearsal import after_import

# What NumPy seeds a generator from where the app gives no seed, as in `default_rng()`.
_entropy = random.Random()


def seed_from_now_on() -> None:
    """Seeds the generators now, and PyTorch's when it is imported. A script's own seeds win."""
    seed()
    after_import.call("torch".__eq__, lambda torch: torch.default_generator.manual_seed(0))


def seed(number: int = 0) -> None:
    vars(sys.modules[np.random.SeedSequence.__module__])["randbits"] = _entropy.getrandbits
    _entropy.seed(f"entropy {number}")
    random.seed(number)
    np.random.seed(number % 2**32)
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        generator.manual_seed(number)


@contextlib.contextmanager
def of_client(client: int, turn: int) -> Iterator[None]:
    """Gives a client's turn its own seed, and leaves the server's generators as they were.

    The older API calls its clients from threads, in an order that differs from run to run.
    """
    generator = getattr(sys.modules.get("torch"), "default_generator", None)
    states = _entropy.getstate(), random.getstate(), np.random.get_state()
    torch_state = generator.get_state() if generator else None
    seed(turn * 1_000_003 + client)
    try:
        yield
    finally:
        _entropy.setstate(states[0])
        random.setstate(states[1])
        np.random.set_state(states[2])
        if generator:
            generator.set_state(torch_state)
