"""Follows a computation's references, calls, blocks, structs and selections.

Nothing is computed. Each node gives a `Value` that remembers what it depends on.
"""

from collections.abc import Generator
from types import SimpleNamespace
from typing import Any

from fedcount._computations import intrinsics, values
from fedcount._computations.proto_types import Types, placement_of
from fedcount._computations.values import (
    Argument,
    Computed,
    Constant,
    Crossing,
    Function,
    Opaque,
    Placed,
    Struct,
    Value,
)
from fedcount._core import limits
from fedcount._core.errors import FedcountError, damaged, excerpt
from fedcount._protos.federated import Parser
from fedcount._signatures.walk import Walk

# A task yields the tasks whose results it needs, so depth costs memory, not stack.
_Task = Generator["_Task", Value, Value]
# A block's locals with their positions, how many of them are in sight, and the outer scope.
_Scope = tuple[dict[str, tuple[int, Value]], int, Any]
_NO_NAMES: _Scope = ({}, 0, None)


class Interpreter:
    """Calls a computation once, on an argument of which only the type is known.

    Attributes:
      crossings: Every call of an intrinsic that sends, in order, dead code included.
      arguments: The fields of the argument.
      takers: Every struct that is built and every call of local code, dead code included.
    """

    def __init__(self, parser: Parser, types: Types) -> None:
        self._parser = parser
        self._types = types
        self._steps = 0
        self._state: Value | None = None
        self.crossings: list[Crossing] = []
        self.arguments: list[Argument] = []
        self.takers: list[Value] = []

    def run(self, computation: Any, signature: Any) -> Value:
        function = _finish(self._visit(computation, _NO_NAMES))
        parameter = self._types.parameter(signature)
        argument = None if parameter is None else _finish(self._argument(parameter, ""))
        return _finish(self._call(function, argument))

    def _argument(self, node: Any, path: str) -> _Task:
        node = self._types.parse(node)
        self._step(1 + len(path) // 100)
        kind = node.WhichOneof("type")
        if kind == "struct":
            fields = node.struct.element[:]
            items = []
            for at, field in enumerate(fields):
                name = field.name or (str(at) if path else f"parameter/{at}")
                items.append(
                    (yield self._argument(field.value, f"{path}/{name}" if path else name))
                )
            return Struct([field.name for field in fields], tuple(items))
        if kind == "function" and not any(
            t.placement for t in Walk(self._types.expand).tensors(node)
        ):
            return Function(SimpleNamespace(type=node))
        placement = placement_of(node) if kind == "federated" else None
        member = self._types.member(node) if placement else node
        argument = Argument(path or "parameter", member, placement, node.federated.all_equal)
        self.arguments.append(argument)
        return Placed(argument, placement, (argument,)) if placement else argument

    def _visit(self, node: Any, scope: _Scope) -> Value | _Task:
        """Returns the node's value, or a task that will give it."""
        self._steps += 1
        if self._steps > limits.COMPUTATION_STEPS.most:
            raise limits.COMPUTATION_STEPS.error()
        if type(node) is bytes:
            node = self._parser.computation(node)
        kind = node.WhichOneof("computation")
        if kind == "reference":
            return self._look_up(node.reference.name, scope)
        if kind == "selection":
            return self._selection(node.selection, scope)
        if kind == "call":
            return self._call_node(node.call, scope)
        if kind == "intrinsic":
            return Function(node, None, intrinsics.rule_for(node.intrinsic.uri))
        if kind == "struct":
            return self._struct(node.struct, scope)
        if kind == "lambda":
            return Function(getattr(node, "lambda"), scope)
        if kind == "block":
            return self._block(node.block, scope)
        if kind in ("tensorflow", "xla"):
            return Function(node)
        if kind == "literal":
            return Constant(node.literal.value)
        if kind in ("data", "placement"):
            return Opaque()
        raise damaged("a part of the computation is empty, or of a kind that is unknown")

    def _look_up(self, name: str, scope: _Scope | None) -> Value:
        hops = 0
        while scope is not None:
            names, in_sight, scope = scope
            if name in names and (bound := names[name])[0] < in_sight:
                self._steps += hops // 8
                return bound[1]
            hops += 1
        raise damaged(f"the computation refers to {excerpt(name)}, which it never defines")

    def _step(self, cost: int) -> None:
        self._steps += cost
        limits.COMPUTATION_STEPS.check(self._steps)

    def _selection(self, selection: Any, scope: _Scope) -> Value | _Task:
        index, source = selection.index, selection.source
        if not index and getattr(selection, "name", None):
            raise FedcountError(
                "the computation selects by name, as only early TFF did; save it again"
            )
        # `x[1]` is the commonest node of all, and needs no task.
        if type(source) is not bytes and (name := source.reference.name):
            return values.select(self._look_up(name, scope), index)
        return self._select_from(source, index, scope)

    def _select_from(self, node: Any, index: int, scope: _Scope) -> _Task:
        source = self._visit(node, scope)
        return values.select(source if isinstance(source, Value) else (yield source), index)

    def _struct(self, struct: Any, scope: _Scope) -> _Task:
        names, items = [], []
        for element in struct.element[:]:
            item = self._visit(element.value, scope)
            items.append(item if isinstance(item, Value) else (yield item))
            names.append(element.name)
        self.takers.append(Struct(names, tuple(items)))
        return self.takers[-1]

    def _block(self, block: Any, outer: _Scope) -> _Task:
        names: dict[str, tuple[int, Value]] = {}
        for local in block.local[:]:
            value = self._visit(local.value, (names, len(names), outer))
            if not isinstance(value, Value):
                value = yield value
            name = local.name
            if name in names:  # A lambda may still see the one that this hides.
                outer, names = (names, len(names), outer), {}
            names[name] = (len(names), value)
        result = self._visit(block.result, (names, len(names), outer))
        return result if isinstance(result, Value) else (yield result)

    def _call_node(self, call: Any, scope: _Scope) -> _Task:
        function = self._visit(call.function, scope)
        if not isinstance(function, Value):
            function = yield function
        argument = self._visit(call.argument, scope) if call.HasField("argument") else None
        if argument is not None and not isinstance(argument, Value):
            argument = yield argument
        result = self._call(function, argument)
        return result if isinstance(result, Value) else (yield result)

    def _call(self, function: Value, argument: Value | None) -> Value | _Task:
        if type(function) is not Function:
            raise FedcountError(
                "the computation calls a function from outside itself, so what it sends is unknown"
            )
        if function.scope is not None:
            return self._lambda(function, argument)
        if function.rule is None:
            self.takers.append(Computed(function.node, () if argument is None else (argument,)))
            return self.takers[-1]
        if argument is None:
            raise damaged("the computation calls an intrinsic with no argument")
        return self._intrinsic(function, function.rule, argument)

    def _lambda(self, function: Function, argument: Value | None) -> Value | _Task:
        scope = function.scope
        if argument is not None:
            scope = ({function.node.parameter_name: (0, argument)}, 1, scope)
        body = self._visit(function.node.result, scope)
        if (
            isinstance(body, Value)
            or type(argument) is not Struct
            or argument.names[:1] != ["state"]
        ):
            return body
        return self._with_state(argument.after[0], body)

    def _with_state(self, state: Value, body: _Task) -> _Task:
        outer, self._state = self._state, state
        result = yield body
        self._state = outer
        return result

    def _intrinsic(
        self, function: Function, rule: intrinsics.Rule, argument: Value
    ) -> Value | _Task:
        if rule.action == "place":
            return Placed(argument, rule.result, (argument,))
        operands: tuple[Value, ...] = (argument,)
        if type(argument) is Struct and len(argument.after) == rule.operands > 0:
            operands = argument.after
        elif rule.operands:
            operands = tuple([values.select(argument, at) for at in range(rule.operands)])
        if rule.action == "apply":
            return self._apply(rule, operands)
        if rule.action == "compute":
            return self._compute(function, argument)
        return self._cross(Crossing(function.node, rule, operands, self._state))

    def _apply(self, rule: intrinsics.Rule, operands: tuple[Value, ...]) -> Value | _Task:
        result = self._call(operands[0], values.member(operands[1]) if rule.operands else None)
        if isinstance(result, Value):  # As of local code, which needs no task.
            return Placed(result, rule.result, (*operands[1:], result))
        return self._placed_later(result, rule, operands)

    def _placed_later(
        self, task: _Task, rule: intrinsics.Rule, operands: tuple[Value, ...]
    ) -> _Task:
        result = yield task
        return Placed(result, rule.result, (*operands[1:], result))

    def _compute(self, function: Function, argument: Value) -> _Task:
        operands = argument.after if type(argument) is Struct else ()
        return Computed(function.node, (argument, (yield self._call_lambdas(operands))))

    def _cross(self, crossing: Crossing) -> _Task:
        self.crossings.append(crossing)
        after: tuple[Value, ...] = (crossing,)
        if len(crossing.operands) > 2:
            after = (crossing, (yield self._call_lambdas(crossing.operands)))
        return Placed(crossing, crossing.rule.result, after)

    def _call_lambdas(self, operands: tuple[Value, ...]) -> _Task:
        """Calls each lambda among `operands`, to meet what is in it and what it captures."""
        self._step(len(operands))
        results = []
        for operand in operands:
            if type(operand) is Function and operand.scope is not None:
                result = self._lambda(operand, Opaque())
                results.append(result if isinstance(result, Value) else (yield result))
        return Opaque(tuple(results))


def _finish(task: Value | _Task) -> Value:
    if isinstance(task, Value):
        return task
    stack: list[_Task] = []
    value: Any = None
    deepest = limits.COMPUTATION_DEPTH.most
    while True:
        try:
            inner = task.send(value)
        except StopIteration as done:
            value = done.value
            if not stack:
                return value  # type: ignore[no-any-return]
            task = stack.pop()
        else:
            stack.append(task)
            if len(stack) > deepest:
                raise limits.COMPUTATION_DEPTH.error()
            task, value = inner, None
