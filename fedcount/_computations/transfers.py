"""From a computation to its `Payload`."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from fedcount._computations import values
from fedcount._computations.held import held_by
from fedcount._computations.interpreter import Interpreter
from fedcount._computations.labels import Labeller, Operand
from fedcount._computations.naming import Namer, join
from fedcount._computations.proto_types import Types
from fedcount._computations.secure_bounds import Bounds
from fedcount._computations.uses import Uses
from fedcount._computations.values import Argument, Crossing, Function, Placed, Struct, Value
from fedcount._core import assumptions
from fedcount._core.errors import FedcountError, damaged, some
from fedcount._core.inventory import Inventory
from fedcount._core.payload import Direction, Payload, Transfer, unique_each_way
from fedcount._core.tensor import Placement, Tensor, as_secure, with_label
from fedcount._protos.federated import Parser
from fedcount._signatures import walk


def payload_of(computation: Any) -> Payload:
    """Returns what a `Computation` message of either library, or its bytes, sends."""
    parser = Parser(len(computation) if isinstance(computation, bytes) else 0)
    types = Types(parser)
    computation = parser.computation(computation)
    signature = types.parse(computation.type)
    interpreter = Interpreter(parser, types)
    result = interpreter.run(computation, signature)
    if _holds_a_function(result):
        raise FedcountError(
            "the computation returns a function, which sends nothing until it is called"
        )
    live = values.needed_by([result])
    namer = Namer(types, result, types.result(signature))
    lister = _Lister(types, namer, Labeller(types, Uses(types, interpreter.takers), namer))
    crossings = [crossing for crossing in interpreter.crossings if crossing in live]
    crossings.sort(key=lambda crossing: (crossing.phase, crossing.rule.action != "broadcast"))
    sent = [found for crossing in crossings for found in lister.transfers(crossing)]
    transfers = _as_transfers(sent)
    warnings = (*_uncounted(interpreter.arguments, live), *lister.warnings(transfers))
    held, unsent = held_by(types, interpreter.arguments, crossings, lister.arguments)
    return Payload(transfers, warnings=warnings, held=held, _unsent=unsent)


def _holds_a_function(result: Value) -> bool:
    """Whether the result has a function in it. One that only computed it doesn't count."""
    if type(result) is not Struct:
        return type(result) is Function
    structs = values.needed_by([result], lambda value: type(value) is Struct)
    return any(type(item) is Function for struct in structs for item in struct.after)


def signature_of(data: bytes) -> Inventory:
    parser = Parser(len(data))
    return walk.Walk(Types(parser).expand).inventory(parser.computation(data).type)


@dataclasses.dataclass
class _Sent:
    direction: Direction
    crossing: Crossing
    tensors: list[Tensor]


class _Lister:
    """Lists the tensors of each crossing.

    Attributes:
      arguments: The tensors of each part of an argument that is sent as it is.
    """

    def __init__(self, types: Types, namer: Namer, labeller: Labeller) -> None:
        self._types = types
        self._namer, self._labeller = namer, labeller
        self._walk = walk.Walk(types.expand)
        self._bounds = Bounds()
        self.arguments: dict[Value, list[Tensor]] = {}
        self._unknown_widths: list[str] = []

    def transfers(self, crossing: Crossing) -> list[_Sent]:
        types, rule = self._types, crossing.rule
        signature = types.parse(crossing.node.type)
        parameter = types.parameter(signature)
        tensors: list[Tensor] = []
        for at in range(rule.sent):
            type_ = types.field(parameter, at)[1] if rule.operands else parameter
            # Only a value that is summed, or the like, arrives in the shape that it left.
            keeps_shape = rule.action == "upload" and rule.operands <= 2 and at == 0
            operand = self._operand(crossing, at, types.member(type_), keeps_shape)
            tensors += [with_label(t, "the weight in a mean") for t in operand] if at else operand
        if rule.action == "broadcast":
            return [_Sent("down", crossing, tensors)]
        if rule.action == "select":
            return self._selected(crossing, signature, tensors)
        return [_Sent("up", crossing, tensors)]

    def _operand(
        self, crossing: Crossing, at: int, type_: Any, keeps_shape: bool
    ) -> Iterator[Tensor]:
        """Yields the tensors of operand `at`. Each item of a zipped value has its own name."""
        rule = crossing.rule
        sender: Placement = "server" if rule.action == "broadcast" else "clients"
        width = crossing.operands[1] if rule.width else None
        pending: list[tuple[Value, Any, Value | None, Value | None, str]]
        arrives = keeps_shape or rule.action == "broadcast"
        pending = [(crossing.operands[at], type_, crossing if arrives else None, width, "")]
        while pending:
            value, type_, received, width, field = pending.pop()
            value = values.member(value)
            arrival = received if keeps_shape else None
            if type(value) is Struct:
                count = len(self._types.fields(type_))
                self._walk.charge(field)
                for index in reversed(range(count)):
                    step, inner = self._types.field(type_, index)
                    item = values.select(value, index)
                    arrived = received and values.select(received, index)
                    pending.append(
                        (item, inner, arrived, self._bounds.item(width, index), join(field, step))
                    )
                continue
            name = self._namer.name(value, type_, crossing, arrival, field)
            tensors = self._walk.tensors(type_, name.path, sender)
            root, _ = values.root_of(value)
            if type(root) is Argument and root.placement == sender:
                self.arguments[value] = tensors
            labels = self._labeller.labels(Operand(value, type_, crossing, received, name), tensors)
            if any(labels):
                tensors = list(map(with_label, tensors, labels))
            if rule.width and width:
                widths = self._widths(width, type_)
                tensors = [
                    self._secure(t, rule.width, w) for t, w in zip(tensors, widths, strict=True)
                ]
            yield from tensors

    def _widths(self, width: Value, type_: Any) -> Iterator[Value]:
        """Gives each tensor of `type_` its width: one for all, or a struct of them."""
        pending: list[tuple[Value | None, Any]] = [(width, type_)]
        while pending:
            value, node = pending.pop()
            node = self._types.parse(node)
            if node.HasField("struct"):
                fields = node.struct.element[:]
                pending += [
                    (self._bounds.item(value, at), fields[at].value)
                    for at in reversed(range(len(fields)))
                ]
            elif node.HasField("tensor") and value:
                yield value
            else:
                raise damaged("a secure sum is of something other than tensors")

    def _secure(self, tensor: Tensor, to_bits: Callable[[int], int], width: Value) -> Tensor:
        number = self._bounds.number(width)
        if number is None:
            self._unknown_widths.append(tensor.path)
        elif number < 0:
            raise FedcountError(f"the secure sum of {tensor.path} has the negative bound {number}")
        bits = None if number is None else to_bits(number)
        return as_secure(tensor, bits)

    def _selected(self, crossing: Crossing, signature: Any, keys: list[Tensor]) -> list[_Sent]:
        if len(keys) != 1:
            raise damaged("the keys of a select are not one tensor")
        slice_type = self._types.element(self._types.member(self._types.result(signature)))
        table = values.member(crossing.operands[2])
        name = self._namer.name(table, slice_type, crossing, None, "").path
        slices = self._walk.tensors(slice_type, name, "server", leading=(keys[0].elements,))
        return [
            _Sent("up", crossing, [with_label(keys[0], "the keys that select the slices")]),
            _Sent("down", crossing, [with_label(t, "one slice for each key") for t in slices]),
        ]

    def warnings(self, transfers: tuple[Transfer, ...]) -> Iterator[str]:
        if self._unknown_widths:
            yield (
                f"the secure sum's width is not a constant for {some(self._unknown_widths)};"
                " it counts at the dtype's width"
            )
        tensors = [tensor for transfer in transfers for tensor in transfer.tensors]
        yield from assumptions.unknown_sizes(tensors)
        if not tensors:
            yield "the computation sends nothing"


def _as_transfers(sent: list[_Sent]) -> tuple[Transfer, ...]:
    unique = unique_each_way([(s.direction, tensor) for s in sent for tensor in s.tensors])
    return tuple(
        Transfer(
            s.direction,
            s.crossing.node.intrinsic.uri,
            s.crossing.phase,
            Inventory(itertools.islice(unique, len(s.tensors))),
        )
        for s in sent
    )


def _uncounted(arguments: list[Argument], live: set[Value]) -> Iterator[str]:
    """Warns of the arguments that get to the clients by no intrinsic."""
    used = [argument for argument in arguments if argument in live]
    if same := [a.path for a in used if a.placement == "clients" and a.all_equal]:
        yield (
            f"{some(same)} is the same at every client, but no intrinsic sends it there;"
            " it is not counted"
        )
    if unplaced := [argument for argument in used if argument.placement is None]:
        at_clients = values.needed_by(
            filter(_runs_at_clients, live), lambda v: type(v) is not Placed
        )
        if reaching := [argument.path for argument in unplaced if argument in at_clients]:
            yield (
                f"the unplaced argument {some(reaching)} reaches the clients by no intrinsic;"
                " it is not counted"
            )


def _runs_at_clients(value: Value) -> bool:
    """Whether clients compute `value`. They may accumulate, and need a secure sum's bounds."""
    if type(value) is not Placed:
        return False
    source = value.after[0]
    if type(source) is Crossing:
        return source.rule.action == "upload"
    return value.placement == "clients"
