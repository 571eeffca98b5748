"""The random generators of Python, NumPy and PyTorch.

The data may use a generator any number of times, so what is drawn from it afterwards is marked.
"""

import functools
import random
import re
from typing import Any

import numpy as np

from fedcount._no_data import choices, marks, running, skipping
from fedcount._no_data.skipping import Action, Call, Library
from fedcount._no_data.state import STATE, Source

_TORCH_DRAWS = re.compile(
    r"rand.*|(bernoulli|normal|uniform|exponential|multinomial|poisson)_?|r?sample|.*dropout.*"
)
_SEEDS = re.compile(r"(manual_|set_)?seed(_everything)?|set_?(rng_)?state")


def rule(call: Call) -> Action | None:
    generator = _generator(call)
    if generator is None:
        return None
    party, is_global = STATE.party, isinstance(generator, str)
    if _SEEDS.fullmatch(call.name):
        if is_global:
            (party.unused.discard if call.marked else party.unused.add)(generator)
        else:
            STATE.marks.set(generator, min(call.source, Source.RANDOM))
        if call.marked and not is_global:
            return None
        return (lambda: None) if call.unknowns else call.run
    if party.loops or any(map(_is_a_count, call.marked)):
        party.unused.discard(generator) if is_global else marks.mark(generator, Source.RANDOM)
    is_used = generator not in party.unused if is_global else marks.source_of(generator)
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
    if call.library == "torch" and (
        _TORCH_DRAWS.fullmatch(call.name) or _SEEDS.fullmatch(call.name)
    ):
        own = (
            call.owner if type(call.owner).__name__ == "Generator" else call.kwargs.get("generator")
        )
        return "torch" if own is None else own
    return None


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
    made = skipping.skip(call) if call.unknowns else running.run(call)
    marks.mark(call.written, source)
    return marks.mark(made, source)


LIBRARY = Library(rule)
