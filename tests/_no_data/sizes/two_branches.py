"""Two tests on the data at once."""

import numpy as np
from replies import arrays


def unknown_only_for_mixed_answers(x, y):
    return arrays(np.ones(9 if len(x) > 10 and not x.mean() > 5 else 1))
