"""Scripts without their data, written as papers' code is."""

import textwrap

from absl.testing import absltest

from tests.support import flower_scripts

_MAKE_CLIENT = """
def load():
    raise OSError("no data here")
class Sending(fl.client.NumPyClient):
    def __init__(self, size):
        self.size = size
    def fit(self, parameters, config):
        return [zeros(self.size)], 1, {}
def one_for_each_row():
    rows = []
    for row in load():
        rows.append(1)
    return rows
"""


class ScriptsTest(flower_scripts.TestCase):
    def uploads(self, code):
        """Returns the elements that each of two clients sends, or None where that is unknown."""
        start = "\nsimulate(client_fn, rounds=1, strategy=fed_avg(Ignoring))"
        self.write("main.py", flower_scripts.source(_MAKE_CLIENT) + textwrap.dedent(code) + start)
        run = self.rehearse("main.py", data=False, loaders=["main:load"])
        self.assertTrue(run.complete, run.warnings)
        return [sent.up.parameters if sent.up.exact else None for sent in run.payloads.values()]

    def test_the_copy_that_a_client_gets_keeps_its_marks(self):
        code = """
        rows = one_for_each_row()
        client_fn = lambda cid: Sending(rows[40] * min(len(rows), 2) if cid == "0" else 3)
        """
        self.assertEqual(self.uploads(code), [None, 3])

    def test_marks_pass_through_hydra_and_its_config(self):
        code = """
        import hydra, omegaconf
        def make(rows, config):
            return lambda cid: Sending(config.least if cid == "0" else min(len(rows), 2))
        config = omegaconf.OmegaConf.create({"least": 1})
        config["least"] = min(len(load()), 5)
        client_fn = hydra.utils.call({"_target_": "__main__.make"}, one_for_each_row(), config)
        """
        self.assertEqual(self.uploads(code), [None, None])

    def test_rows_are_grouped_by_label_and_a_nest_is_taken_apart(self):
        code = """
        groups = {}
        for row, label in load():
            if label in groups:
                groups[label].append(row)
            else:
                groups[label] = [row]
        def first(nest):
            return first(nest[0]) if isinstance(nest, tuple) else nest
        first(groups[0])
        client_fn = lambda cid: Sending(4)
        """
        self.assertEqual(self.uploads(code), [4, 4])

    def test_a_try_around_the_run_makes_no_branch_of_an_assert(self):
        code = """
        import logging
        class Checking(FedAvg):
            def aggregate_fit(self, server_round, results, failures):
                assert results[0][1].num_examples < len(load())
                repr([logging.getLogger(str(number)) for number in range(200)])
                return None, {}
        try:
            simulate(rounds=1, strategy=fed_avg(Checking))
        except Exception:
            pass
        """
        self.assertEqual(self.uploads(code), [10, 10])

    def test_an_own_manager_draws_all_of_the_unequal_clients(self):
        code = """
        import random
        class Manager(fl.server.SimpleClientManager):
            def sample(self, num_clients, min_num_clients=None):
                return [self.clients[cid] for cid in random.sample(list(self.clients), 2)]
        class BySize(Ignoring):
            def configure_fit(self, server_round, parameters, client_manager):
                size_of = dict(zip(client_manager.all(), (3, 5)))
                return [
                    (one, fl.common.FitIns(ndarrays_to_parameters([zeros(size_of[one.cid])]), {}))
                    for one in client_manager.sample(2)
                ]
        load()
        simulate(rounds=1, strategy=fed_avg(BySize), client_manager=Manager())
        """
        self.assertCountEqual(self.uploads(code), [3, 5])

    def test_a_cache_in_the_datas_folder_and_a_forward_with_an_option(self):
        code = """
        import pickle, torch
        class Layer(torch.nn.Linear):
            def forward(self, x, share=None):
                if share is not None:
                    raise ValueError("no share")
                self.width = x.size(1)
        rows = load()
        pickle.dump(rows, open("downloads/rows.pkl", "wb"))
        Layer(2, 2)(rows)
        client_fn = lambda cid: Sending(4)
        """
        self.assertEqual(self.uploads(code), [4, 4])

    def test_what_a_forward_keeps_through_a_helper(self):
        code = """
        import torch
        def remember(layer, x):
            layer.seen = [x.size(0), x.size(1)]
        class Layer(torch.nn.Linear):
            seen = []
            def forward(self, x):
                remember(self, x)
        layer = Layer(2, 2)
        layer(load())
        client_fn = lambda cid: Sending(len(layer.seen))
        """
        self.assertEqual(self.uploads(code), [2, 2])


if __name__ == "__main__":
    absltest.main()
