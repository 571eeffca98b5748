"""What each intrinsic does with its operands. A new intrinsic is a new row."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from fedcount._core.errors import FedcountError, excerpt
from fedcount._core.tensor import Placement

Action = Literal["broadcast", "upload", "select", "apply", "place", "compute"]


class Rule(NamedTuple):
    """One intrinsic.

    Attributes:
      action: "broadcast", "upload" and "select" send. "apply" calls its first operand,
        on its second if there is one; "place" only moves or regroups; "compute" is local.
      result: Where the result is, if the intrinsic decides that.
      operands: How many it takes as a struct; 0 where it takes one value as it is.
      sent: How many of them, from the first, go up.
      width: Of a secure sum: the bits of one element, given the second operand.
    """

    action: Action
    result: Placement | None = None
    operands: int = 0
    sent: int = 1
    width: Callable[[int], int] | None = None


_RULES = {
    "federated_broadcast": Rule("broadcast", "clients"),
    "federated_sum": Rule("upload", "server"),
    "federated_mean": Rule("upload", "server"),
    "federated_min": Rule("upload", "server"),
    "federated_max": Rule("upload", "server"),
    "federated_aggregate": Rule("upload", "server", operands=5),
    "federated_weighted_mean": Rule("upload", "server", operands=2, sent=2),
    "federated_secure_sum_bitwidth": Rule("upload", "server", 2, width=lambda bitwidth: bitwidth),
    "federated_secure_sum": Rule("upload", "server", 2, width=lambda most: most.bit_length()),
    "federated_secure_modular_sum": Rule(
        "upload", "server", 2, width=lambda modulus: (modulus - 1).bit_length()
    ),
    "federated_select": Rule("select", "clients", operands=4),
    "federated_secure_select": Rule("select", "clients", operands=4),
    "federated_apply": Rule("apply", "server", operands=2),
    "federated_map": Rule("apply", "clients", operands=2),
    "federated_map_all_equal": Rule("apply", "clients", operands=2),
    "federated_eval_at_server": Rule("apply", "server"),
    "federated_eval_at_clients": Rule("apply", "clients"),
    "federated_value_at_server": Rule("place", "server"),
    "federated_value_at_clients": Rule("place", "clients"),
    "federated_zip_at_server": Rule("place", "server"),
    "federated_zip_at_clients": Rule("place", "clients"),
    "generic_plus": Rule("compute"),
    "generic_multiply": Rule("compute"),
    "generic_divide": Rule("compute"),
    "generic_zero": Rule("compute"),
    "sequence_map": Rule("compute"),
    "sequence_reduce": Rule("compute"),
    "sequence_sum": Rule("compute"),
}


def rule_for(uri: str) -> Rule:
    if uri not in _RULES:
        raise FedcountError(
            f"the intrinsic {excerpt(uri)} is unknown to fedcount, so what the round sends is too"
        )
    return _RULES[uri]
