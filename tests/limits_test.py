"""Past a limit, the command refuses clearly, within a cap on memory."""

import sys
import zipfile

import h5py
from absl.testing import absltest, parameterized

from tests.support import base, torch_files, wire

_CAPPED = """
import resource, sys
if sys.platform == "linux":  # macOS doesn't enforce a cap.
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
from fedcount._cli import main
main()
"""
T = wire.tensor()
ARG = wire.reference("arg")


def doubling(body):
    """Calls a function of `body` 2^40 times."""
    inner = wire.reference("f")
    twice = wire.lambda_("x", wire.call(inner, wire.call(inner, wire.reference("x"))))
    locals_ = [("f", wire.lambda_("x", body)), *[("f", twice)] * 40]
    return wire.computation(
        wire.at("server", T), wire.at("server", T), wire.block(locals_, wire.call(inner, ARG))
    )


def nested(depth, inmost=ARG):
    """Wraps from the outside in, as adding each level to the rest would be quadratic."""
    heads, size = [], len(inmost)
    for number in [2, 1, 8] * depth:
        heads.append(wire.varint(number << 3 | 2) + wire.varint(size))
        size += len(heads[-1])
    return wire.computation(T, T, b"".join(reversed(heads)) + inmost)


def forever():
    itself = wire.lambda_("x", wire.call(wire.reference("x"), wire.reference("x")))
    return wire.computation(T, T, wire.call(itself, itself))


def lying_zip(path, size):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.json", "{}")
        archive.writestr("model.weights.h5", "")
        archive.filelist[1].file_size = size


def vast_pickle(path):
    """Writes PyTorch's old format, with one value of 1.1 GiB. The file is sparse."""
    with path.open("wb") as file:
        file.write(torch_files.legacy(b"N").partition(b"N.")[0])
        file.write(b"B" + (1126 << 20).to_bytes(4, "little"))
        file.truncate(1200 << 20)


def many_entries():
    header = b"{" + b'"w":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},' * 1_000_001 + b"}"
    return len(header).to_bytes(8, "little") + header


def unstored_dataset(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("vars/0", [1 << 40], "f4", chunks=(1024,))


class LimitsTest(base.TestCase):
    @parameterized.named_parameters(
        ("text_length", "count", lambda: "<" + " " * (33 << 20), "bytes of type text"),
        ("text_nesting", "count", lambda: "<" * 1_000_000, "levels of nesting in a type"),
        ("text_stars", "count", lambda: "int8" + "*" * 1_000_000, "levels of nesting in a type"),
        ("tensors", "count", lambda: "<" + "T," * 1_000_001 + "T>", "1,000,000 tensors"),
        ("safetensors", "count", many_entries, "1,000,000 tensors"),
        ("paths", "count", lambda: f"<{'n' * 10**6}=<{'T,' * 10**4}T>>", "characters in all paths"),
        ("rank", "count", lambda: f"int8[{'1,' * 300}1]", "dimensions"),
        ("elements", "count", lambda: f"int8[{'999999999,' * 20}1]", "number of elements"),
        ("calls", "payload", lambda: doubling(wire.reference("x")), "steps"),
        (
            "sending_calls",
            "payload",
            lambda: doubling(wire.upload(T, wire.broadcast(T, wire.reference("x")))),
            "steps",
        ),
        ("recursion", "payload", forever, "levels of nesting in a computation"),
        ("nesting", "payload", lambda: nested(30_000), "levels of nesting in a computation"),
        (
            "heavy_nesting",
            "payload",
            lambda: nested(5000, wire.field(2, bytes(10**7))),
            "parsed again",
        ),
        ("snappy", "count", lambda: wire.table(wire.varint(2**32 - 1), compression=1), "one block"),
        ("export", "graph --output=out", lambda: wire.constant_graph([1 << 40]), "doesn't store"),
        ("histogram", "hist", lambda: wire.constant_graph([1 << 40]), "doesn't store"),
        ("dataset", "hist", unstored_dataset, "doesn't store"),
        ("archive", "count", lambda path: lying_zip(path, 1 << 40), "compressed member"),
        ("bomb", "count", lambda path: lying_zip(path, 1 << 30), "beyond 100 times"),
        ("pickle", "count", vast_pickle, "in the pickle"),
        ("bins", "hist --bins=1000000000", lambda: wire.constant_graph([1]), "bins"),
    )
    def test_refused_within_the_cap(self, command, make, limit):
        make(self.folder / "input") if make.__code__.co_argcount else self.write("input", make())

        environment = base.ENVIRONMENT | {"OPENBLAS_NUM_THREADS": "1"}
        ran = self.spawn(sys.executable, "-c", _CAPPED, *command.split(), "input", env=environment)
        self.assertEqual((ran.code, ran.out, self.listing()), (2, "", ["input"]), ran.err)
        self.assertRegex(ran.err, f"^error: input: past fedcount's limit of .*{limit}.*\n$")


if __name__ == "__main__":
    absltest.main()
