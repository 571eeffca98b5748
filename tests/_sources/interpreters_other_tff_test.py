"""`--python` with older releases of TFF, from an environment that has no framework."""

import functools
import json
import os
from pathlib import Path

from absl.testing import absltest, parameterized

import fedcount
from fedcount._sources import builders, models, resolve, value_types
from tests.support import base

FILE = base.ROOT / "tests/support/old_rounds.py"
CASES = os.environ.get("FEDCOUNT_CASES")
TRAINABLE, FROZEN = 10 * 6 + 6, 6 * 2 + 2
each_release = parameterized.parameters("0.24", "0.61")


def environment(release):
    """Returns the folder that `make test-old-tff` builds."""
    return base.ROOT / ".venvs" / f"tff-{release}"


@functools.cache
def interpreter(release):
    """Returns one for all the tests, as each command imports TFF anew."""
    return resolve.interpreter(environment(release))


def built(release, name, file=FILE):
    return resolve.command_line(f"{file}:{name}", python=interpreter(release))


class OtherTffTest(base.TestCase):
    @each_release
    def test_types_nests_and_models(self, release):
        rows = [(t.path, t.dtype, t.shape) for t in built(release, "MIXED").inventory()]
        expected = [("w", "float32", (3, 4)), ("ids", "int64", (None,)), ("tag", "str", ())]
        self.assertEqual(rows, expected)
        self.assertEqual(built(release, "SPECS").inventory().parameters, 62)
        for name in ("network", "model_fn"):
            held = built(release, name).inventory()
            self.assertEqual(held.parameters, TRAINABLE + FROZEN)
            trainable = [tensor.path for tensor in held.where(trainable=True)]
            self.assertEqual(trainable, ["hidden/kernel", "hidden/bias"])
        with self.assertRaisesRegex(fedcount.FedcountError, "not built yet"):
            built(release, "unbuilt").inventory()

    @each_release
    def test_a_factory_with_each_kind_of_value_type(self, release):
        for value_type, elements in (
            ("<a=float32[5],b=<float32[2],float32>>", 8),
            (built(release, "SPECS"), 62),
            (built(release, "model_fn"), TRAINABLE),
        ):
            sent = value_types.round_of(built(release, "mean"), value_type).sent()
            self.assertEqual(sent.up.elements, elements + 1)
        line = FILE.read_text().splitlines().index('        raise ValueError("only vectors")') + 1
        with self.assertRaisesRegex(ValueError, f"old_rounds.py, line {line}: only vectors"):
            value_types.round_of(built(release, "Refusing"), built(release, "PAIR"))

    @each_release
    def test_a_process_is_labelled_by_a_model(self, release):
        sent = models.labelled(built(release, "fed_avg").value(), built(release, "model_fn"))
        self.assertEqual(sent.down.elements, TRAINABLE + FROZEN)
        self.assertEqual(sent.down[0].label, "hidden/kernel")

    @each_release
    def test_keyword_arguments_and_a_secure_sums_width(self, release):
        build = builders.of(f"{FILE}:bitwidth", ["bits"], python=interpreter(release))
        packed = [build({"bits": bits}).value().up.packed_bytes for bits in (2, 8)]
        self.assertEqual(packed, [108 * 2 // 8, 108])

    def test_the_command(self):
        python = ("--python", environment("0.24"))
        sources = (f"{FILE}:mean", "--value-type", f"{FILE}:network")
        report = self.json("payload", *sources, *python, "--save", "round.pb")
        self.assertEqual(report["up"]["elements"], TRAINABLE + 1)
        self.assertEqual(fedcount.payload("round.pb").up.elements, TRAINABLE + 1)

    @each_release
    def test_the_reference_cases(self, release):
        if not CASES:
            self.skipTest("FEDCOUNT_CASES names no folder")
        folder = Path(CASES, "old_tff")
        for name, case in json.loads((folder / "expected.json").read_text()).items():
            with self.subTest(name):
                source = built(release, name, folder / "rounds.py")
                sent = value_types.round_of(source, case.pop("value_type", None)).sent()
                figures = {"down": sent.down.bytes, "up": sent.up.bytes}
                figures["packed_up"] = sent.up.packed_bytes
                figures["server_holds"] = sent.held.where(placement="server").bytes
                self.assertEqual(figures, case)


if __name__ == "__main__":
    absltest.main()
