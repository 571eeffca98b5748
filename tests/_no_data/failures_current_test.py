"""Whose fault an error is said to be, in a rehearsal without data."""

from absl.testing import absltest, parameterized

import fedcount
from tests.support import base, flower_apps

_APP = """
def load():
    return np.ones((30, 4))
@server.main()
def main(grid, context):
    grid.send_and_receive(ask(grid, "train", {size}))
@client.train()
def train(message, context):
    x, w = load(), np.ones(4)
    w -= x.mean(0)
    loss, settings = float(x.std()), dict(rate=0.1)
    {line}
    return answer(message, w)
"""
_OPTIONS = ("--no-data", "--loader", "app:load")


class FailuresTest(base.TestCase):
    def app(self, line, size=4):
        return flower_apps.write(self, _APP.format(line=line, size=size))

    @parameterized.parameters(
        ("1 / 0", "ZeroDivisionError"),
        ("loss / len([])", "ZeroDivisionError"),
        ("settings['lr']", "KeyError: 'lr'"),
        ("np.ones(2) + np.ones(3)", "ValueError: operands"),
        ("np.zeroes(3)", "AttributeError"),
        ("print(w, los)", "NameError"),
        ("w[7]", "IndexError"),
        ("w.reshape(3, 3)", "ValueError: cannot reshape"),
        ("w @ np.ones(3)", "ValueError: matmul"),
        ("sys.exit(3)", "SystemExit: 3"),
    )
    def test_an_error_that_any_data_would_give_is_the_apps(self, line, error):
        with self.assertRaisesRegex(fedcount.FedcountError, f"app.py:\\d+ .*{error}") as caught:
            fedcount.rehearse(self.app(line), data=False, loaders=["app:load"])
        self.assertNotIn("--loader", str(caught.exception))

    def test_a_run_that_counted_nothing_is_not_complete_and_exits_2_with_the_traceback(self):
        app = self.app("w.resize(len(x))", size=0)
        self.assertFalse(fedcount.rehearse(app, data=False, loaders=["app:load"]).complete)
        shown = self.run_command("rehearse", app, *_OPTIONS)
        self.assertEqual((shown.code, shown.out), (2, ""))
        self.assertRegex(shown.err, r"(?s)nothing was counted.*Traceback.*app\.py.*NeedsData")

    def test_a_side_that_fails_on_a_made_up_value_is_not_taken_for_impossible(self):
        line = "w = w if loss < 1 else Message(RecordDict(), 1, f'query.{x[0]}'[:5]) and w[:1]"
        run = fedcount.rehearse(self.app(line), data=False, loaders=["app:load"])
        self.assertFalse(run.complete)

    def test_a_fault_in_a_hook_is_called_fedcounts(self):
        line = "sys.modules['fedcount._no_data.libraries.numpy'].SAFE = None; np.sort(w)"
        run = fedcount.rehearse(self.app(line), data=False, loaders=["app:load"])
        self.assertFalse(run.complete)
        self.assertRegex(run.warnings[1], "fedcount itself failed.*AttributeError")
        self.assertNotIn("--loader", " ".join(run.warnings))


if __name__ == "__main__":
    absltest.main()
