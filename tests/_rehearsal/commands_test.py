"""A command as it is typed, and a text without its arguments."""

from pathlib import Path

from absl.testing import absltest, parameterized

from fedcount._rehearsal.commands import Command

COMMAND = Command(
    "main.py",
    Path.cwd(),
    client=("client.py --id {i} --key=k3y-{i} lstm",),
    run_config={"hub": {"token": "t0ken"}},
    args=("--mode", "data", "--rounds", "3", "--pin", "12345678901"),
)


class BlankingTest(parameterized.TestCase):
    @parameterized.parameters(
        ("no k3y-12 and no t0ken", "no <--key> and no <argument>"),
        ("https://hub/?t0ken&12345678901", "https://hub/?<argument>&<--pin>"),
        ("client 1 in round 3 of the database", "client 1 in round 3 of the database"),
        (
            "at my_data_2.py:3 (`load(data)`): no data",
            "at my_data_2.py:3 (`load(data)`): no <--mode>",
        ),
    )
    def test_only_arguments_go(self, text, expected):
        self.assertEqual(COMMAND.blanked(text), expected)

    def test_fedcounts_own_words_stay(self):
        self.assertEqual(COMMAND.blanked("the data, t0ken", is_prose=True), "the data, <argument>")


if __name__ == "__main__":
    absltest.main()
