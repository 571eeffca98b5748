"""Sharded models, on one rank of two. Each is compared with the module that it was made from.

The process group is PyTorch's own fake one, so there is no second process and no socket.
"""

import collections
import os

import torch
from absl.testing import absltest, parameterized
from safetensors.torch import save_file
from torch import distributed, nn
from torch.distributed import fsdp
from torch.testing._internal.distributed import fake_pg

import fedcount
from tests.support import base
from tests.support import torch_models as models

# The embeddings, which are the head too; two layers and a batch norm.
PARAMETERS = 101 * 16 + (16 * 33 + 33) + 66 + (33 * 16 + 16)


def net():
    body = nn.Sequential(nn.Linear(16, 33), nn.BatchNorm1d(33), nn.Linear(33, 16))
    layers = {"table": nn.Embedding(101, 16), "body": body, "head": nn.Linear(16, 101, bias=False)}
    layers["head"].weight = layers["table"].weight
    return nn.Sequential(collections.OrderedDict(layers))


class FsdpTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.enter_context(models.quietly())
        distributed.init_process_group("fake", store=fake_pg.FakeStore(), rank=0, world_size=2)
        self.addCleanup(distributed.destroy_process_group)

    def wrapped(self, model=None, **options):
        device = torch.device("cpu")
        return fsdp.FullyShardedDataParallel(model or net(), device_id=device, **options)

    @parameterized.product(use_orig_params=[False, True], is_nested=[False, True])
    def test_the_whole_model_with_no_collective(self, use_orig_params, is_nested):
        policy = fsdp.wrap.ModuleWrapPolicy([nn.Sequential]) if is_nested else None
        model = self.wrapped(use_orig_params=use_orig_params, auto_wrap_policy=policy)
        model.register_state_dict_pre_hook(lambda *_: self.fail("state_dict() is a collective"))
        self.assertLess(sum(p.numel() for p in model.parameters()), PARAMETERS)
        self.assertEqual(fedcount.describe(model), fedcount.describe(net()))
        self.assertEqual(fedcount.describe(nn.Sequential(model)).parameters, PARAMETERS)

    def test_frozen_parameters(self):
        model = net()
        model.body.requires_grad_(False)
        counted = fedcount.parameter_count_from_model(self.wrapped(model, use_orig_params=True))
        self.assertEqual(counted["parameters"], 101 * 16)

    def test_flat_parameters_know_their_whole_size(self):
        self.assertEqual(fedcount.describe(self.wrapped().parameters()).parameters, PARAMETERS)

    def test_what_holds_only_a_share_is_a_lower_bound(self):
        flat, original = self.wrapped(), self.wrapped(use_orig_params=True)
        optimizer = torch.optim.SGD(flat.parameters())
        for part in (
            flat.module.body,
            original.module.body,
            original.parameters(),
            optimizer,
        ):
            held = fedcount.describe(part)
            self.assertEqual((held.parameters, held.exact), (0, False))
            self.assertRegex(held.warnings[-1], "FSDP.* lower bound")

    def test_a_local_state_dict_counts_no_share_twice(self):
        """Only a real process group can make one. It has these keys with `use_orig_params`."""
        sizes = {"_flat_param": 100, "a.weight": 50, "b.weight": 0}
        held = fedcount.describe({key: torch.ones(size) for key, size in sizes.items()})
        self.assertEqual((held.parameters, held.exact), (100, False))

    def test_a_state_dict_of_sharded_tensors(self):
        from torch.distributed._shard import sharded_tensor as api

        halves = [api.ShardMetadata([5 * at, 0], [5, 100], f"rank:{at}/cpu") for at in range(2)]
        weight = api.ShardedTensor._init_from_local_shards_and_global_metadata(
            [api.Shard(torch.ones(5, 100), halves[0])],
            api.ShardedTensorMetadata(halves, torch.Size([10, 100])),
        )
        state = {"fc.weight": weight, "fc.bias": torch.ones(10)}
        torch.save(state, "rank.pt")
        for held in (fedcount.describe(state), fedcount.read("rank.pt")):
            self.assertEqual((held.parameters, held.bytes, held.exact), (1010, 4040, True))

    def test_with_tensor_parallelism_inside(self):
        from torch.distributed.tensor import parallel

        distributed.destroy_process_group()
        distributed.init_process_group("fake", store=fake_pg.FakeStore(), rank=0, world_size=4)
        mesh = distributed.device_mesh.init_device_mesh("cpu", (2, 2), mesh_dim_names=("d", "t"))
        model = parallel.parallelize_module(models.linear(), mesh["t"], parallel.ColwiseParallel())
        held = fedcount.describe(self.wrapped(model, device_mesh=mesh["d"], use_orig_params=True))
        self.assertEqual(held.parameters, 1010)

    def test_fully_shard(self):
        mesh = distributed.device_mesh.init_device_mesh("cpu", (2,))
        held = fedcount.describe(fsdp.fully_shard(net(), mesh=mesh))
        self.assertEqual(list(held), list(fedcount.describe(net())))


def partitioned():
    """Does to each parameter what ZeRO-3 does. DeepSpeed compiles C++ to start on a CPU."""
    model = net()
    for parameter in model.parameters():
        parameter.ds_shape, parameter.data = parameter.shape, torch.empty(0)
    return model


def model_states(**changes):
    shapes = {name: parameter.shape for name, parameter in net().named_parameters()}
    frozen = {"body.0.weight": shapes.pop("body.0.weight")}
    return {
        "module": partitioned().state_dict(),
        "buffer_names": [name for name, _ in net().named_buffers()],
        "param_shapes": [collections.OrderedDict(shapes)],
        "frozen_param_shapes": frozen,
        "shared_params": {"head.weight": "table.weight"},
        "frozen_param_fragments": {"body.0.weight": torch.ones(264)},
        "mp_world_size": 1,
    } | changes


class ZeroTest(base.TestCase):
    def both(self, value):
        torch.save(value, "saved.pt")
        return fedcount.describe(value), fedcount.read("saved.pt")

    def test_a_module(self):
        for held in self.both(partitioned()):
            self.assertEqual(list(held), list(fedcount.describe(net())))

    def test_a_checkpoint_lists_its_shapes(self):
        for held in self.both(model_states()):
            self.assertEqual((held.parameters, held.exact), (PARAMETERS, True))
            self.assertEqual(held.where(path="module/*").bytes, fedcount.describe(net()).bytes)

    def test_a_state_dict_has_lost_them(self):
        state = partitioned().state_dict()
        save_file({key: value.clone() for key, value in state.items()}, "m.safetensors")
        for held in (*self.both(state), fedcount.read("m.safetensors")):
            self.assertEqual((held.exact, held.unspecified_tensors), (False, 8))
            self.assertRegex(held.warnings[0], "ZeRO-3 .* lower bound")

    def test_one_ranks_part_is_a_lower_bound(self):
        optimizer = {"zero_stage": 3, "partition_count": 2, "fp32_flat_groups": [torch.ones(9)]}
        for saved in (model_states(mp_world_size=2), {"optimizer_state_dict": optimizer}):
            for held in self.both(saved):
                self.assertFalse(held.exact)
                self.assertRegex(held.warnings[-1], "over 2 ranks.* lower bound")

    def test_the_optimizer_that_it_was_given(self):
        share = nn.Parameter(torch.ones(9))
        optimizer, share.grad = torch.optim.Adam([share]), torch.ones(9)
        optimizer.step()
        optimizer.param_groups[0]["params"] = []  # As ZeRO-3 leaves it after each step.
        held = fedcount.describe(optimizer)
        self.assertEqual((held.where(role="optimizer").elements, held.exact), (2 * 9 + 1, False))

    def test_an_empty_parameter_by_itself_is_no_share(self):
        model = models.linear()
        model.device_probe = nn.Parameter(torch.empty(0))
        for held in (*self.both(model), *self.both(model.state_dict())):
            self.assertEqual((held.parameters, held.exact), (1010, True))


def mixture(ranks):
    """One rank's part of a layer of four experts, laid out and marked as DeepSpeed's `MoE` is."""
    layer = nn.Module()
    layer.ep_size, layer.deepspeed_moe = ranks, nn.Module()
    layer.deepspeed_moe.gate = nn.ModuleDict({"wg": nn.Linear(16, 4, bias=False)})
    experts = nn.ModuleList(nn.Linear(16, 16) for _ in range(4 // ranks))
    layer.deepspeed_moe.experts = nn.ModuleDict({"deepspeed_experts": experts})
    for parameter in experts.parameters():
        parameter.allreduce, parameter.group_name = False, f"ep_size_{ranks}"
    return nn.Sequential(nn.Linear(16, 16), layer)


class ExpertsTest(base.TestCase):
    WHOLE = 5 * (16 * 16 + 16) + 4 * 16
    MAIN = "mp_rank_00_model_states.pt"

    def save_checkpoint(self):
        state = mixture(1).state_dict()
        for number in range(4):
            own = {k: state.pop(k) for k in list(state) if f"deepspeed_experts.{number}." in k}
            torch.save(own, f"layer_0_expert_{number}_{self.MAIN}")
        checkpoint = {"module": state, "buffer_names": [], "param_shapes": None, "num_experts": [4]}
        torch.save(checkpoint, self.MAIN)
        return checkpoint

    def assert_lower_bound(self, held, parameters):
        self.assertEqual((held.parameters, held.exact), (parameters, False))
        self.assertRegex(held.warnings[-1], "DeepSpeed.* lower bound")

    @parameterized.parameters(1, 2, 4)
    def test_a_module_counts_the_experts_of_every_rank(self, ranks):
        held = fedcount.describe(mixture(ranks))
        self.assertEqual((held.parameters, held.exact, held.warnings), (self.WHOLE, True, ()))
        self.assertEqual([t.path for t in held], list(mixture(1).state_dict()))

    def test_one_ranks_weights_are_a_lower_bound(self):
        model = mixture(2)
        save_file(model.state_dict(), "rank.safetensors")
        torch.save(model.state_dict(), "rank.pt")
        live = (model.state_dict(), model.parameters(), model.named_parameters())
        files = ("rank.safetensors", "rank.pt")
        for held in (*map(fedcount.describe, live), *map(fedcount.read, files)):
            self.assert_lower_bound(held, self.WHOLE - 2 * 272)
        self.assertTrue(fedcount.describe(mixture(1).parameters()).exact)

    def test_a_checkpoint_counts_the_experts_beside_it(self):
        checkpoint = self.save_checkpoint()
        held = fedcount.read(self.MAIN)
        self.assertEqual((held.parameters, held.exact), (self.WHOLE, True))
        self.assert_lower_bound(fedcount.describe(checkpoint), self.WHOLE - 4 * 272)
        os.rename(f"layer_0_expert_3_{self.MAIN}", "one.pt")
        self.assert_lower_bound(fedcount.read(self.MAIN), self.WHOLE - 4 * 272)
        for name in ("one.pt", f"layer_0_expert_0_{self.MAIN}"):
            self.assert_lower_bound(fedcount.read(name), 272)

    def test_one_ranks_optimizer_is_no_whole_model(self):
        share = {"single_partition_of_fp32_groups": [torch.ones(9)], "partition_count": [1, 2]}
        torch.save({"optimizer_state_dict": share}, "bf16.pt")
        of_experts = "expp_rank_1_mp_rank_00_optim_states.pt"
        torch.save({"optimizer": {"fp32_groups_flat": [torch.ones(9)]}}, of_experts)
        for held in (fedcount.describe(share), fedcount.read("bf16.pt"), fedcount.read(of_experts)):
            self.assertFalse(held.exact)
            self.assertRegex(held.warnings[-1], "DeepSpeed.* lower bound")


if __name__ == "__main__":
    absltest.main()
