"""LaTeX, and the methods that give each form from Python."""

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, wire


class LatexTest(base.TestCase):
    def test_an_inventory(self):
        self.assertEqual(
            self.output("count", "<w_1=float32[2,5],b=float32[?]>", "--latex").split("\n")[:9],
            [
                r"\begin{tabular}{llrrr}",
                r"\toprule",
                r"name & shape & elements & bytes & share \\",
                r"\midrule",
                r"w\_1 & [2,5] & 10 & 40 & 100\% \\",
                r"b & [?] & ? & ? & ? \\",
                r"\midrule",
                r"total, 2 tensors &  & $\geq$ 10 & $\geq$ 40 &  \\",
                r"\bottomrule",
            ],
        )

    @parameterized.parameters(
        ("a_b & 50% #1 {$}", r"a\_b \& 50\% \#1 \{\$\}"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("^^M~", r"\textasciicircum{}\textasciicircum{}M\textasciitilde{}"),
        ("<a|b>", r"\textless{}a\textbar{}b\textgreater{}"),
        ("[1] ours", "{}[1] ours"),
        ("*ours", "{}*ours"),
        ("a---b", "a-{}-{}-b"),
        ("DP, ε≤1, ℓ₂", r"DP, $\varepsilon$$\leq$1, $\ell$\textsubscript{2}"),
        ("two\nlines", r"two\textbackslash{}nlines"),
        ("e\u0301", "é"),
    )
    def test_a_name_stays_text(self, name, escaped):
        written = fedcount.Inventory([fedcount.Tensor(name, (), "int8")]).to_latex()
        self.assertStartsWith(written.split("\n")[4], escaped + " & ")

    def test_a_name_cannot_leave_a_comment(self):
        held = fedcount.Inventory([fedcount.Tensor("w", (), "x\n\\stop^^M\\stop")])
        lines = [line for line in held.to_latex().split("\n") if "stop" in line]
        self.assertNotEmpty(lines)
        for line in lines:
            self.assertRegex(line, r"^%(?!.*\^\^)")


class MethodsTest(base.TestCase):
    @parameterized.parameters("markdown", "latex", "csv")
    def test_a_method_gives_what_the_command_prints(self, form):
        self.write("r.pb", wire.one_round(wire.tensor(10), wire.tensor(5)))
        self.write("s.pb", wire.one_round(wire.tensor(10), wire.tensor(7)))
        rounds = {name: fedcount.payload(name) for name in ("r.pb", "s.pb")}
        for value, command in (
            (fedcount.describe("<w=int8[3]>"), ("count", "<w=int8[3]>")),
            (rounds["r.pb"], ("payload", "r.pb")),
            (fedcount.compare(rounds), ("compare", *rounds)),
        ):
            written = getattr(value, f"to_{form}")()
            self.assertEqual(written + "\n", self.output(*command, f"--{form}"))


if __name__ == "__main__":
    absltest.main()
