"""`python -m fuzz.chains SECONDS [SEED]` rehearses random chains from values to sizes."""

import itertools
import random
import sys
import time

from tests.support import chains

_AT_ONCE = 100


def main(seconds: str, first_seed: str = "") -> None:
    end, first = time.monotonic() + float(seconds), int(first_seed or random.randrange(10**6))
    for seed in itertools.count(first):
        if faults := chains.faults(seed, _AT_ONCE):
            sys.exit("\n\n".join([f"chains: seed {seed} fails", *faults]))
        if time.monotonic() > end:
            print(f"chains: {(seed + 1 - first) * _AT_ONCE:,} hold, from seed {first}")
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
