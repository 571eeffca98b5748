"""LaTeX, and the methods that give each form from Python."""

import re

from absl.testing import absltest, parameterized

import fedcount
from fedcount._report import latex, latex_layout, table
from tests.support import base, wire
from tests.support.runs import exchange, run_of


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


class PageTest(base.TestCase):
    def test_default_columns_give_way_and_chosen_ones_do_not(self):
        turns = (exchange(r, c, "int8[493820]", "int8[493820]") for r in (1, 2) for c in (0, 1))
        run = run_of(*turns, clients=20, rounds=500)
        compared = fedcount.compare({"narrow.json": run, "wide.json": run}, uplink="1Mbit/s")
        lines = compared.to_latex().split("\n")
        self.assertEqual(lines[3], r"name & down & up & up & whole run & ratio \\")
        self.assertIn("% Each run has 500 rounds with 20 clients.", lines)
        self.assertIn("% Left out to fit the page: both, ratio, clients_per_round,", lines[-2])
        chosen = "down,up,both,ratio,time,clients_per_round,rounds,run,run_ratio"
        self.assertStartsWith(compared.to_latex(columns=chosen), r"\begin{tabular}{lrrrrrrrrr}")

    # pdfLaTeX sets these in this many points.
    @parameterized.parameters(
        ("≈ 987.65 MB", 58.5),
        ("1.00×", 25.6),
        ("heterogeneous LoRA", 90.6),
        ("top 10%, W", 52.5),
        ("float32[3136,512]", 72.8),
    )
    def test_a_width_is_never_too_low(self, text, points):
        self.assertBetween(latex_layout.width_of(text), points, 1.12 * points)

    def test_a_long_name_folds(self):
        name = "encoder/" * 12 + "w_1"
        written = fedcount.Inventory([fedcount.Tensor(name, (3,), "int8")]).to_latex()
        self.assertRegex(written, r"\\parbox\[t\]\{[12]\d\dpt\}")
        self.assertIn(r"encoder/\allowbreak{}" * 12 + r"w\_\allowbreak{}1", written)

    def test_numbers_that_do_not_fit_go_on_in_another_table(self):
        numbers = [f"{at},000,000,000" for at in range(9)]
        wide = table.Table("", [table.Column("name"), *table.numbers(*"abcdefghi")])
        wide.rows.append(["ours", *numbers])
        rows = re.findall(r"(?m)^ours & (.*) \\\\$", latex.as_latex([wide]))
        self.assertEqual(
            [row.split(" & ") for row in rows], [numbers[:4], numbers[4:8], numbers[8:]]
        )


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
