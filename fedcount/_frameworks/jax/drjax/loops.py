"""Takes the steps of a loop, in a time that doesn't grow with their number."""

from collections.abc import Callable

from fedcount._frameworks.jax.drjax.values import Scope, Value

_Step = Callable[[list[Value], Scope], list[Value]]

# A scan is written out step by step up to this many equations. In a longer one, a block of
# steps stands for all those in the middle. Its length is a multiple of the small periods
# with which a carry can rotate, as a delayed update does.
_MOST_WRITTEN_OUT = 50_000
_BLOCK = 12


def counted(step: _Step, carry: list[Value], scope: Scope, length: int, size: int) -> list[Value]:
    """Takes `length` steps of `size` equations each."""
    is_short = length < 4 * _BLOCK or length * size <= _MOST_WRITTEN_OUT
    return (_repeat if is_short else _abridge)(step, carry, scope, length)


def _repeat(step: _Step, carry: list[Value], scope: Scope, length: int) -> list[Value]:
    for _ in range(length):
        carry = step(carry, scope)
    return carry


def _abridge(step: _Step, carry: list[Value], scope: Scope, length: int) -> list[Value]:
    """Writes out the first and last steps, where a carry may be fresh or dead; scales the rest."""
    blocks, rest = divmod(length - 2 * _BLOCK, _BLOCK)
    before = _repeat(step, carry, scope, _BLOCK + rest)
    times = None if scope.times is None else scope.times * blocks
    after = _repeat(step, before, scope._replace(times=times), _BLOCK)
    carry = [Value(value.aval, [value], value.depth) for value in after]
    for value, earlier in zip(carry, before, strict=True):
        value.uploads += (blocks - 1) * max(0, value.uploads - earlier.uploads)
    return _repeat(step, carry, scope, _BLOCK)


def uncounted(step: _Step, first: list[Value], scope: Scope, settle: bool) -> list[Value]:
    """Takes one step for any number of them, by feeding its results back to its inputs.

    With `settle`, it goes on while an input's `uploads` rises, which ends if nothing is sent.
    """
    carry = [Value(value.aval, [value], scope.depth) for value in first]
    while True:
        last = step(carry, scope)
        rose = any(new.uploads > value.uploads for value, new in zip(carry, last, strict=True))
        for value, new in zip(carry, last, strict=True):
            value.after += (new,)
            value.uploads = max(value.uploads, new.uploads) if settle else value.uploads
        if not (settle and rose):
            return last
