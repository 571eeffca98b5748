"""Follows a jaxpr into its calls, loops and branches, and notes what each value comes from.

Nothing is computed. The result is one graph of `Value`s, in which a call is written out.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from fedcount._core import limits
from fedcount._core.payload import Direction, phase_and_uploads
from fedcount._frameworks.jax.drjax import loops
from fedcount._frameworks.jax.drjax.values import Branch, Crossing, Scope, Value

# Each of DrJAX's decorators makes new primitives, so only their names can be matched.
_TRANSFER = re.compile(r"(broadcast|sum_from|mean_from)_(?!in_dim$)(.+)", re.DOTALL)
# These call their one inner jaxpr once, on their own operands.
_CALLS = frozenset(
    [
        *("jit", "pjit", "closed_call", "core_call", "remat2", "checkpoint"),
        *("custom_jvp_call", "custom_vjp_call", "custom_vjp_call_jaxpr", "custom_vmap_call"),
    ]
)


class _Size(NamedTuple):
    equations: int
    sends: bool


class Flow:
    """The graph of a jaxpr.

    Attributes:
      arguments: A value for each leaf of the program's arguments.
      results: The same for its results.
      effects: What is printed, stored or handed to a callback, and so is never dead.
      crossings: Every transfer, in order, dead code included.
    """

    def __init__(self, jaxpr: Any) -> None:
        self._sizes: dict[int, _Size] = {}
        self._outlines: dict[int, list[tuple[int, bool]]] = {}
        self._steps = 0
        self.effects: list[Value] = []
        self.crossings: list[Crossing] = []
        self.arguments = [Value(variable.aval) for variable in unwrap(jaxpr).invars]
        self.results = self._call(jaxpr, self.arguments, Scope())

    def _call(self, jaxpr: Any, operands: Sequence[Value], scope: Scope) -> list[Value]:
        jaxpr = unwrap(jaxpr)
        self._steps += 1 + len(jaxpr.eqns)
        limits.COMPUTATION_STEPS.check(self._steps)
        known = dict(zip(jaxpr.invars, operands, strict=True))
        known.update((variable, Value(variable.aval)) for variable in jaxpr.constvars)

        def read(atoms: Iterable[Any]) -> list[Value]:
            return [Value(a.aval, literal=a.val) if hasattr(a, "val") else known[a] for a in atoms]

        if id(jaxpr) not in self._outlines:
            self._outlines[id(jaxpr)] = [(_maps_around(e), _is_plain(e)) for e in jaxpr.eqns]
        for at, (maps, is_plain) in enumerate(self._outlines[id(jaxpr)]):
            equation, depth = jaxpr.eqns[at], scope.depth + maps
            inputs = read(equation.invars)
            if is_plain:
                for variable in equation.outvars:
                    known[variable] = Value(variable.aval, inputs, depth)
                continue
            results = self._equation(equation, inputs, Scope((*scope.site, at), depth, *scope[2:]))
            known.update(zip(equation.outvars, results, strict=True))
        return read(jaxpr.outvars)

    def _equation(self, equation: Any, operands: list[Value], scope: Scope) -> list[Value]:
        name = equation.primitive.name
        if match := _transfer(equation):
            return [self._cross(equation, match, operands[0], scope)]
        if name in _CALLS:
            return self._call(next(_inner_jaxprs(equation)), operands, scope)
        if name == "scan":
            return self._scan(equation, operands, scope)
        if name == "while":
            return self._while(equation, operands, scope)
        if name == "cond":
            return self._cond(equation, operands, scope)
        for at, jaxpr in enumerate(_inner_jaxprs(equation)):
            if self._size(jaxpr).sends:
                inputs = [Value(v.aval, operands, scope.depth) for v in unwrap(jaxpr).invars]
                unknown = scope._replace(site=(*scope.site, at), times=None, open_in=name)
                operands = operands + self._call(jaxpr, inputs, unknown)
        if equation.effects:
            self.effects += operands
        return [Value(variable.aval, operands, scope.depth) for variable in equation.outvars]

    def _cross(self, equation: Any, name: re.Match[str], operand: Value, scope: Scope) -> Value:
        result = Value(equation.outvars[0].aval, (operand, *scope.conditions), scope.depth)
        direction: Direction = "down" if name[1] == "broadcast" else "up"
        phase, result.uploads = phase_and_uploads(direction, result.uploads)
        result.crossing = Crossing(
            intrinsic=name[0],
            direction=direction,
            phase=phase,
            placement=name[2],
            result=result,
            site=scope.site,
            times=scope.times,
            branches=scope.branches,
            open_in=scope.open_in,
        )
        self.crossings.append(result.crossing)
        return result

    def _scan(self, equation: Any, operands: list[Value], scope: Scope) -> list[Value]:
        body, length = unwrap(equation.params["jaxpr"]), equation.params["length"]
        start, carried = equation.params["num_consts"], equation.params["num_carry"]
        end = start + carried
        slices = [
            _gathered(variable, [whole], scope)
            for variable, whole in zip(body.invars[end:], operands[end:], strict=True)
        ]
        stacks: list[list[Value]] = [[] for _ in body.outvars[carried:]]

        def step(carry: list[Value], scope: Scope) -> list[Value]:
            results = self._call(body, [*operands[:start], *carry, *slices], scope)
            for stack, result in zip(stacks, results[carried:], strict=True):
                stack.append(result)
            return results[:carried]

        carry, size = operands[start:end], self._size(body)
        if not isinstance(length, int):
            scope = scope._replace(times=None, open_in="a scan of symbolic length")
            carry = loops.uncounted(step, carry, scope, settle=not size.sends)
        elif not size.sends and length > 2:
            carry = loops.uncounted(step, carry, scope, settle=True)
        else:
            carry = loops.counted(step, carry, scope, length, size.equations)
        stacked = zip(equation.outvars[carried:], stacks, strict=True)
        return carry + [_gathered(variable, stack, scope) for variable, stack in stacked]

    def _while(self, equation: Any, operands: list[Value], scope: Scope) -> list[Value]:
        test, body = equation.params["cond_jaxpr"], equation.params["body_jaxpr"]
        middle = equation.params["cond_nconsts"]
        start = middle + equation.params["body_nconsts"]
        first = operands[start:]
        tests = self._call(test, [*operands[:middle], *first], _part(scope, 0))

        def step(carry: list[Value], scope: Scope) -> list[Value]:
            carry = self._call(body, [*operands[middle:start], *carry], _part(scope, 1))
            tests.extend(self._call(test, [*operands[:middle], *carry], _part(scope, 2)))
            return carry

        inside = scope._replace(
            times=None, open_in="a while loop", conditions=(*scope.conditions, _decision(tests))
        )
        sends = self._size(body).sends or self._size(test).sends
        last = loops.uncounted(step, first, inside, settle=not sends)
        return [
            Value(before.aval, (before, after, *tests), scope.depth)
            for before, after in zip(first, last, strict=True)
        ]

    def _cond(self, equation: Any, operands: list[Value], scope: Scope) -> list[Value]:
        index, *operands = operands
        jaxprs = equation.params["branches"]
        if index.literal is not None:
            taken = min(max(int(index.literal), 0), len(jaxprs) - 1)
            return self._call(jaxprs[taken], operands, _part(scope, taken))
        index, outcomes = _decision([index]), []
        for at, jaxpr in enumerate(jaxprs):
            inside = _part(scope, at)._replace(
                branches=(*scope.branches, Branch(index, at, len(jaxprs))),
                conditions=(*scope.conditions, index),
            )
            outcomes.append(self._call(jaxpr, operands, inside))
        return [
            _gathered(variable, [*results, index], scope)
            for variable, *results in zip(equation.outvars, *outcomes, strict=True)
        ]

    def _size(self, jaxpr: Any) -> _Size:
        jaxpr = unwrap(jaxpr)
        if id(jaxpr) not in self._sizes:
            inner = [self._size(j) for equation in jaxpr.eqns for j in _inner_jaxprs(equation)]
            self._sizes[id(jaxpr)] = _Size(
                1 + len(jaxpr.eqns) + sum(size.equations for size in inner),
                any(map(_transfer, jaxpr.eqns)) or any(size.sends for size in inner),
            )
        return self._sizes[id(jaxpr)]


def unwrap(jaxpr: Any) -> Any:
    """Returns a jaxpr without the constants that it may be closed over."""
    return getattr(jaxpr, "jaxpr", jaxpr)


def _transfer(equation: Any) -> re.Match[str] | None:
    is_unary = len(equation.invars) == len(equation.outvars) == 1
    return _TRANSFER.fullmatch(equation.primitive.name) if is_unary else None


def _is_plain(equation: Any) -> bool:
    return not (equation.effects or _transfer(equation) or list(_inner_jaxprs(equation)))


def _maps_around(equation: Any) -> int:
    """Counts the calls of `map_fn` that it was traced in, as DrJAX names each one's scope."""
    return sum(entry.name == "drjax_map" for entry in equation.source_info.name_stack.stack)


def _inner_jaxprs(equation: Any) -> Iterator[Any]:
    for parameter in equation.params.values():
        for item in parameter if isinstance(parameter, tuple | list) else [parameter]:
            if hasattr(item, "eqns"):
                yield item


def _gathered(variable: Any, parts: list[Value], scope: Scope) -> Value:
    """Returns a value made of `parts`, as deep as any: `grad` hands values out of `map_fn`."""
    return Value(variable.aval, parts, max([scope.depth, *(part.depth for part in parts)]))


def _decision(tests: list[Value]) -> Value:
    """Returns the choice of what runs next, which needs `tests` but doesn't send them."""
    return Value(None, tests)


def _part(scope: Scope, index: int) -> Scope:
    return scope._replace(site=(*scope.site, index))
