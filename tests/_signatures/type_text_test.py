from absl.testing import absltest, parameterized

import fedcount
from fedcount._signatures import type_text


def rows(text):
    return [(t.path, t.shape, t.dtype, t.placement) for t in fedcount.describe(text)]


class TypeTextTest(parameterized.TestCase):
    @parameterized.parameters(
        ("float32[784,10]", [("value", (784, 10), "float32", None)]),
        ("int32[?,1]", [("value", (None, 1), "int32", None)]),
        ("<a=str[3],b=int32*>", [("a", (3,), "str", None), ("b", (None,), "int32", None)]),
        ("string@SERVER", [("value", (), "str", "server")]),
        ("{int32}@CLIENTS", [("value", (), "int32", "clients")]),
        ("( -> int32)", [("result", (), "int32", None)]),
        ("(int32 -> <>)", [("parameter", (), "int32", None)]),
        ("<'float32'(shape=None)>", [("0", None, "float32", None)]),
        ("T", [("value", None, "T", None)]),
        ("placement", []),
        (
            "\t{ <\r\n x\n= bool [ 2 , ? ] > * } @ CLIENTS ",
            [("x", (None, 2, None), "bool", "clients")],
        ),
        ("'<a=int8>'", [("a", (), "int8", None)]),
        (
            "<dense/kernel:0=int8,重み 1=int8>",
            [("dense/kernel:0", (), "int8", None), ("重み 1", (), "int8", None)],
        ),
        ("<float32=int8,[b]x=int8>", [("float32", (), "int8", None), ("[b]x", (), "int8", None)]),
    )
    def test_forms(self, text, expected):
        self.assertEqual(rows(text), expected)

    @parameterized.parameters(
        "“{}”", "‘{}’", "„{}“", "\u200b{}", "\u2060 “{}”\u200d\n", "\u200e'{}'"
    )
    def test_what_an_editor_or_a_page_puts_around_it(self, wrapping):
        for text in ("int8", "float32[2,3]", "<it’s=int8,b='bool'(shape=None)>"):
            self.assertTrue(type_text.looks_like_a_type(wrapping.format(text)), text)
            self.assertEqual(rows(wrapping.format(text)), rows(text))

    def test_curly_quotes_around_a_dtype(self):
        self.assertEqual(rows("‘int8’(shape=None)"), [("value", None, "int8", None)])

    def test_the_repr_of_a_formatted_type(self):
        text = "(<\n  a=int8,\n  b=<\r\n\t'bool'(shape=None)\n  >\n> -> {<\n  int8\n>}@CLIENTS)\n"
        for pasted in (repr(text), repr(text)[1:-1]):
            self.assertEqual(rows(pasted), rows(text))
        self.assertEqual(rows("<dir\\name=int8>"), [("dir\\name", (), "int8", None)])

    @parameterized.parameters(
        ("", "line 1, column 1: expected a type, found the end"),
        ("<a=int32,\n  b=float32[3,x]>", "line 2, column 15: expected a dimension"),
        ("<a=int32", "column 9: expected ',' or '>'"),
        ("<int32 b=int32>", "column 8: expected ',' or '>', found 'b'"),
        ("<int32[2]\nb=int32>", "line 2, column 1: expected ',' or '>'"),
        ("flaot32[3]", "expected a dtype, found 'flaot32'; did you mean 'float32'"),
        ("int32[10,000]", "column 10: expected a dimension"),
        ("int32[-1]", "expected a dimension"),
        ("{int32}", "expected '@'"),
        ("int32@MOON", "expected SERVER or CLIENTS"),
        ("int32@SERVER@SERVER", "only one placement"),
        ("(int32)", "expected '->'"),
        ("<a=bool,a=bool>", "used twice"),
        ("int32 int32", "expected the end"),
    )
    def test_bad_text(self, text, message):
        with self.assertRaisesRegex(fedcount.FedcountError, message):
            fedcount.describe(text)

    def test_weights_carry_their_flag(self):
        held = fedcount.describe("<w=<trainable=<int8[2]>,non_trainable=<int8[3]>>,round=int32>")
        self.assertEqual([tensor.trainable for tensor in held], [True, False, None])

    @parameterized.parameters(
        ("(int32@SERVER -> int32@SERVER)", "held, not what is sent"),
        ("<>", "no tensors"),
        ("<a=flaot32>", "did you mean 'float32'"),
    )
    def test_warnings(self, text, message):
        self.assertRegex(" ".join(fedcount.describe(text).warnings), message)

    def test_depth_and_size_do_not_overflow(self):
        self.assertEqual(fedcount.describe("<" * 10_000 + "int8[3]" + ">" * 10_000).elements, 3)
        self.assertEqual(fedcount.describe(f"int16[{2**62},{2**62}]").bytes, 2**125)


if __name__ == "__main__":
    absltest.main()
