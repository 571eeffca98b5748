"""The random generators of Python, NumPy and PyTorch.

The data may use a generator any number of times, so what is drawn from it afterwards is marked.
"""

import functools
import random
import re
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedcount._no_data import choices, marks, parties, running
from fedcount._no_data.ledger import LEDGER, Source
from fedcount._no_data.library_call import Call
from fedcount._no_data.library_hooks import Action, Library
from fedcount._no_data.names import ANY, Table, listing
from fedcount._no_data.unknown import kind_of

# For each method of a generator: the positions of the arguments that have no say in a shape.
_GENERATORS = "numpy.random.Generator numpy.random.RandomState"
_SAFE = Table[Sequence[int]](
    ((), _GENERATORS, "rand randn random random_sample standard_normal bytes"),
    ((0,), _GENERATORS, "choice shuffle permuted exponential poisson dirichlet standard_t"),
    ((0, 1), _GENERATORS, "normal uniform laplace lognormal gamma beta binomial multinomial"),
    ((0, 1), _GENERATORS, "multivariate_normal"),
    ((0, 1), "numpy.random.Generator", "integers"),
    ((0, 1), "numpy.random.RandomState", "randint"),
    (ANY, "numpy.random", "default_rng RandomState SeedSequence"),
    (ANY, "random", "Random"),
    (ANY, "random.Random", "seed random uniform gauss normalvariate randint randrange expovariate"),
    ((0,), "random.Random", "getrandbits"),
    (ANY, "torch.Generator", "manual_seed"),
)
_PERMUTATION = listing((_GENERATORS, "permutation"))
_VALUE_KEYWORDS = frozenset("p loc scale low high seed".split())
# Beside the operators that PyTorch tags as random, these draw.
_TORCH_DRAWS = ("torch.distributions", "torch.nn.init", "torch.nn.modules.dropout")
_SEEDS = re.compile(r"(manual_|set_)?seed(_everything)?|set_?(rng_)?state")


def rule(call: Call) -> Action | None:
    generator = _generator(call)
    if generator is None:
        return None
    party, is_global = parties.current(), isinstance(generator, str)
    if _SEEDS.fullmatch(call.name):
        if is_global:
            (party.fresh_generators.discard if call.marked else party.fresh_generators.add)(
                generator
            )
        else:
            LEDGER.sources.set(generator, min(call.source, Source.RANDOM))
        if call.marked and not is_global:
            return None
        return (lambda: None) if call.unknowns else call.run
    if party.loops or any(map(_is_a_count, call.marked)):
        party.fresh_generators.discard(generator) if is_global else marks.mark(
            generator, Source.RANDOM
        )
    if marks.is_layer(type(call.owner)) and call.unknowns:
        return None  # A forward pass.
    is_used = generator not in party.fresh_generators if is_global else marks.source_of(generator)
    return functools.partial(_drawn, call) if is_used else None


def _generator(call: Call) -> Any:
    """Returns the generator that the call uses, or the name of a global one."""
    if isinstance(call.owner, random.Random):
        return "random" if call.owner is vars(random)["_inst"] else call.owner
    if call.module.startswith("numpy.random") or call.name == "rvs":
        is_own = isinstance(call.owner, np.random.Generator | np.random.RandomState)
        if is_own and call.owner is not getattr(np.random.rand, "__self__", None):
            return call.owner
        # A new generator that has no seed takes one from the same source as the global one.
        is_new = call.name == "default_rng" or isinstance(call.function, type)
        return None if is_new and call.arguments else "numpy"
    if call.library == "torch" and (_draws_in_torch(call) or _SEEDS.fullmatch(call.name)):
        own = (
            call.owner if type(call.owner).__name__ == "Generator" else call.kwargs.get("generator")
        )
        return "torch" if own is None else own
    return None


def _draws_in_torch(call: Call) -> bool:
    is_sample = call.name in ("sample", "rsample") or not isinstance(call.function, type)
    return (call.module.startswith(_TORCH_DRAWS) and is_sample) or _is_random_operator(call.name)


@functools.cache
def _is_random_operator(name: str) -> bool:
    torch = sys.modules["torch"]
    try:
        forms = getattr(torch.ops.aten, name.removesuffix("2d"))
        tags = [tag for form in forms.overloads() for tag in getattr(forms, form).tags]
    except (AttributeError, RuntimeError):
        return False
    return torch.Tag.nondeterministic_seeded in tags


def _is_sized_by_shapes(call: Call) -> bool:
    if _PERMUTATION.has(call):  # Of a number, it is as long as that.
        return not any(kind_of(one) == "number" and marks.source_of(one) for one in call.arguments)
    if isinstance(call.owner, random.Random) and not marks.source_in(call.arguments):
        return True
    return call.has_marks_only_at(_SAFE.get(call), _VALUE_KEYWORDS)


def _is_a_count(value: Any) -> bool:
    return marks.source_of(value) > Source.RANDOM and not isinstance(value, float)


def _drawn(call: Call) -> Any:
    things, source = call.argument(0, "population"), max(call.source, Source.RANDOM)
    if (
        not call.unknowns
        and isinstance(things, list | tuple)
        and not marks.source_in(call.arguments[1:])
    ):
        if call.name == "shuffle":
            things[:] = choices.blended(things, source)  # type: ignore[index]
            return call.run()
        if call.library == "random":
            return call.function(choices.blended(things, source), *call.args[1:], **call.kwargs)
    made = running.run_or_skip(call)
    marks.mark(call.written, source)
    return marks.mark(made, source)


LIBRARY = Library(rule, is_sized_by_shapes=_is_sized_by_shapes, read_only=("random",))
