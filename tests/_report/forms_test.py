"""A name stays text in every form, and tables stay readable."""

import csv
import html.parser
import io
import re
from xml.etree import ElementTree

import numpy as np
from absl.testing import absltest, parameterized
from markdown_it import MarkdownIt
from rich.cells import cell_len

import fedcount
from tests.support import base, wire

NAMES = (
    *("[bold]x", "<script>alert(1)</script>", "=1+1", "a|b", "$x$", "_a_*b*", "`c`\\", "&amp;"),
    *("[a](b)", ":smile:", "重み", "@x", "\x1b[31mred\x07", "two\nlines", "\u202egnp"),
)


def shown(name):
    return name if name.isprintable() else name.encode("unicode_escape").decode()


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


class TextStaysTextTest(base.TestCase):
    @parameterized.parameters(*NAMES)
    def test_in_tables(self, name):
        self.write("m", wire.safetensors({name: ("F32", [1], bytes(4))}))
        self.assertStartsWith(self.output("count", "m").split("\n")[2], shown(name) + "  ")
        markdown = MarkdownIt().enable("table").render(self.output("count", "m", "--markdown"))
        for page in map(Page, (markdown, fedcount.read("m")._repr_html_())):
            self.assertIn(shown(name), page.texts)
            self.assertNoCommonElements(page.tags, {"script", "em", "a", "code"})
        _, (cell, *_) = csv.reader(io.StringIO(self.output("count", "m", "--csv")))
        self.assertEqual(cell, "'" * (name[0] in "=@") + shown(name))
        self.assertEqual(self.json("count", "m")["tensors"][0]["path"], name)

    def test_in_charts_and_messages(self):
        np.savez("w.npz", [1.0, 2.0])
        labels = [part for name in NAMES for part in ("--label", name)]
        self.output("compare", *["int8"] * len(NAMES), *labels, "--output", "c.svg")
        self.output("hist", "w.npz", "--title", "$\\oops$ <b>", "--output", "h.svg")
        self.assertContainsSubset(
            map(shown, NAMES), ElementTree.parse("c.svg").getroot().itertext()
        )
        self.assertIn("$\\oops$ <b>", list(ElementTree.parse("h.svg").getroot().itertext()))
        self.assertNotIn("\x1b", self.run_command("count", "\x1b[2Jgone.h5").err)


class LayoutTest(base.TestCase):
    @parameterized.parameters(80, 60)
    def test_a_narrow_terminal_loses_nothing(self, columns):
        name = "encoder/重み/" * 6 + "k" * 90
        text = f"<{name}=float32[50000,4096]@SERVER,trainable={{int8[3,3,512,512]}}@CLIENTS>"
        table = self.output("count", text, columns=columns)
        self.assertLessEqual(max(map(cell_len, table.split("\n"))), columns)
        for part in (name, "204,800,000", "819,200,000", "[3,3,512,512]", "clients", "int8"):
            self.assertIn(part, "".join(table.split()))
        self.assertIn(name, self.output("count", text))

    @parameterized.parameters(range(20, 64, 4))
    def test_a_number_is_never_split(self, columns):
        weights = wire.struct_type({"embedding": wire.tensor(500_000, 40_960)})
        self.write("r.pb", wire.one_round(weights, weights))
        self.write("fedcount.toml", '[[budget]]\nsource = "r.pb"\nmax_up = 81_920_000_001')
        for command in (
            ("count", "r.pb"),
            ("payload", "r.pb", "--clients=1000"),
            ("compare", "r.pb", "r.pb"),
            ("check",),
        ):
            narrow = self.output(*command, columns=columns)
            self.assertLessEqual(max(map(cell_len, narrow.split("\n"))), columns)
            numbers = re.findall(r"(?<= )\d[\d,.]*\d|\d+(?=[],])", self.output(*command))
            self.assertNotEmpty(numbers)
            for number in numbers:
                self.assertIn(number, narrow)

    def test_a_wide_comparison_goes_on_below(self):
        self.write("r.pb", wire.one_round(wire.tensor(900), wire.tensor(5, dtype=wire.INT32), 8))
        command = ("compare", "r.pb", "r.pb", "--clients=10", "--rounds=10", "--uplink=1Mbps")
        narrow, wide = self.output(*command, columns=60), self.output(*command)
        self.assertLessEqual(max(map(len, narrow.split("\n"))), 60)

        def cells(text):
            rows = [line[8:] for line in text.split("\n") if line.startswith("r.pb (2)")]
            return len(rows), " ".join(rows).split()

        self.assertEqual(cells(narrow), (2, cells(wide)[1]))

    def test_a_notebook_and_a_prompt_stay_short(self):
        many = wire.struct_type([wire.tensor(size) for size in range(1, 1001)])
        sent = fedcount.payload(self.write("r.pb", wire.one_round(many, many)))
        compared = fedcount.compare({"a": sent.up, "b": sent.down})
        for value in (sent.up, sent, compared):
            page = value._repr_html_()
            self.assertLess(page.count("<tr>"), 50)
            self.assertIn("(the rest)", page)
            self.assertNotRegex(page, "background|color:(?!inherit)")
            self.assertLess(repr(value).count("\n"), 50)
        self.assertGreater(str(sent.up).count("\n"), 1000)

    def test_a_chart_has_the_format_of_its_name(self):
        self.write(
            "r.pb", wire.one_round(wire.tensor(1000), wire.tensor(500, dtype=wire.INT32), bits=8)
        )
        self.output("compare", "r.pb", "r.pb", "--output", "c.png")
        self.assertStartsWith((self.folder / "c.png").read_bytes(), b"\x89PNG")
        self.output("compare", "r.pb", "r.pb", "--output", "c.svg")
        labels = ElementTree.parse("c.svg").getroot().itertext()
        self.assertContainsSubset(
            ["kB per client and round", "4.00 kB", "2.00 kB", "500 B"], labels
        )
        self.assert_refused(
            "must end in .pdf, .png, .svg or", "compare", "r.pb", "r.pb", "--output", "c.docx"
        )


if __name__ == "__main__":
    absltest.main()
