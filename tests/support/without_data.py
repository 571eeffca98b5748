"""Rehearses small clients with their data and without, to hold the one to the other."""

import textwrap

import fedcount
from tests.support import base, flower_apps

_APP = """
def load():
    random = np.random.default_rng(0)
    return random.normal(size=(40, 8)).astype("float32"), np.arange(40) % 5
def arrays(*values):
    return {"arrays": ArrayRecord([np.asarray(value) for value in values])}
def metrics(**values):
    return {"metrics": MetricRecord(values)}
def config(**values):
    return {"config": ConfigRecord(values)}
def serve(case):
    def reply(message, context):
        return Message(RecordDict(case(*load())), reply_to=message)
    client.query(case.__name__)(reply)
    return case.__name__
names = [serve(case) for name, case in list(globals().items()) if name in CASES]
@server.main()
def main(grid, context):
    for name in names:
        grid.send_and_receive(ask(grid, f"query.{name}", group_id="1"))
"""


def sizes(transfer):
    return sorted((tensor.path, tensor.shape, tensor.bytes) for tensor in transfer.tensors)


def all_sizes(run):
    return {
        (*place, transfer.intrinsic, transfer.direction): sizes(transfer)
        for place, payload in run.payloads.items()
        for transfer in payload.transfers
    }


class TestCase(base.TestCase):
    def assert_cases(self, code):
        """Each `def known_…(x, y)` is exact and as with data. Each `def unknown_…` is inexact."""
        code = textwrap.dedent(code)
        names = [line[4:].partition("(")[0] for line in code.splitlines() if line[:4] == "def "]
        names = [name for name in names if name.startswith(("known_", "unknown_"))]
        app = flower_apps.write(self, code, f"CASES = {names}\n", _APP)
        without = fedcount.rehearse(app, nodes=1, data=False, loaders=["app:load"])
        self.assertTrue(without.complete, without.warnings)
        found, real = (self._uploads(run) for run in (without, fedcount.rehearse(app, nodes=1)))
        self.assertCountEqual(found, names)
        wrong = {}
        for name in names:
            guessed = [size for size in sizes(found[name]) if size[2] is not None]
            right = sizes(real[name])
            if name.startswith("known_"):
                holds = sizes(found[name]) == right
            else:
                holds = not found[name].tensors.exact and set(guessed) <= set(right)
            wrong.update({} if holds else {name: (sizes(found[name]), right)})
        self.assertEqual(wrong, {})

    def _uploads(self, run):
        transfers = run.payloads[1, 0].transfers
        return {t.intrinsic.removeprefix("query."): t for t in transfers if t.direction == "up"}
