from absl.testing import absltest

import fedcount
from tests.support import base, flower_apps


class PytorchTest(base.TestCase):
    def test_clients_are_seeded_and_have_none_of_the_servers_settings(self):
        app = flower_apps.write(
            self,
            """
            import torch
            @server.main()
            def main(grid, context):
                before = torch.get_rng_state()
                with torch.no_grad():
                    grid.send_and_receive(ask(grid, "train"))
                assert torch.equal(before, torch.get_rng_state()) and torch.initial_seed() == 0
            @client.train()
            def train(message, context):
                weight = torch.ones(3, requires_grad=True)
                for batch in torch.utils.data.DataLoader(torch.ones(4, 3), 2, num_workers=1):
                    (batch @ weight).sum().backward()
                kept = torch.rand(10_000) < 0.5
                return answer(message, weight.grad.numpy(), kept.nonzero().numpy())
            """,
        )
        first, second = (sent.up for sent in fedcount.rehearse(app).payloads.values())
        self.assertEqual(first[0].shape, (3,))
        self.assertNotEqual(first.bytes, second.bytes)


if __name__ == "__main__":
    absltest.main()
