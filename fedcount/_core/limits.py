"""How much fedcount takes on. docs/reference/input-limits.md is generated from these."""

from typing import NamedTuple

from fedcount._core.errors import FedcountError

_MIB = 1 << 20


class Limit(NamedTuple):
    most: int
    what: str

    def check(self, amount: int) -> None:
        if amount > self.most:
            raise self.error()

    def error(self) -> FedcountError:
        return FedcountError(f"past fedcount's limit of {self.most:,} {self.what}")


TEXT_BYTES = Limit(32 * _MIB, "bytes of type text, or of a budget file")
TYPE_DEPTH = Limit(20_000, "levels of nesting in a type")
TYPE_PARTS = Limit(3_000_000, "parts in a type")
TENSORS = Limit(1_000_000, "tensors")
PATH_CHARACTERS = Limit(256 * _MIB, "characters in all paths together")
RANK = Limit(254, "dimensions in a tensor")
ELEMENT_BITS = Limit(256, "bits in a tensor's number of elements")

COMPUTATION_DEPTH = Limit(20_000, "levels of nesting in a computation")
COMPUTATION_STEPS = Limit(2_000_000, "steps in a computation")
REPARSED_BYTES = Limit(512 * _MIB, "bytes parsed again in a deeply nested computation")

SCORE_LOG_BYTES = Limit(32 * _MIB, "bytes in a log of scores")
NOTEBOOK_BYTES = Limit(512 * _MIB, "bytes in a notebook, with its stored outputs")
PROTO_BYTES = Limit(2048 * _MIB - 1, "bytes in a protobuf file")
ONNX_DEPTH = Limit(100, "levels of nested messages in an ONNX model, of which a subgraph takes 3")
TEXT_PROTO_BYTES = Limit(256 * _MIB, "bytes in a protobuf text file")
HEADER_BYTES = Limit(100_000_000, "bytes in a header, index, config or manifest")
NPY_HEADER_BYTES = Limit(10_000, "bytes in an npy header")
REPORT_BYTES = Limit(512 * _MIB, "bytes in a JSON report")
BLOCK_BYTES = Limit(2048 * _MIB, "bytes in one block of a checkpoint")
EXPANSION = Limit(2048 * _MIB, "bytes of values that a file declares but doesn't store")
UNZIPPED_BYTES = Limit(16_384 * _MIB, "bytes in a compressed member of an archive")
UNZIPPED_BOMB_BYTES = Limit(512 * _MIB, "bytes that a member expands to, beyond 100 times its size")
PICKLE_BYTES = Limit(1024 * _MIB, "bytes in the pickle of a PyTorch file")
PICKLE_STEPS = Limit(5_000_000, "steps in the pickle of a PyTorch file")
PICKLE_REPEATS = Limit(500_000, "repeats of a pickle's shared parts")
BINS = Limit(100_000, "bins")
COMBINATIONS = Limit(1_000, "combinations of settings in a sweep")
