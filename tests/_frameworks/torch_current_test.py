"""Live PyTorch objects. Each figure is arithmetic, or PyTorch's own."""

import argparse
import copy
import functools
import pathlib

import numpy as np
import opacus
import peft
import torch
import torchinfo
from absl.testing import absltest, parameterized
from torch import nn

import fedcount
from tests.support import base
from tests.support import torch_models as models

DISTILGPT2, LORA = 81_912_576, 147_456


def sent(model):
    """Returns the elements of the tensors in `state_dict()`, packed ones included."""
    values = model.state_dict().values()
    flat = [one for value in values for one in (value if isinstance(value, tuple) else [value])]
    return sum(one.numel() for one in flat if isinstance(one, torch.Tensor))


class TorchTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.enter_context(models.quietly())

    @parameterized.named_parameters(
        ("distilgpt2", models.distilgpt2, DISTILGPT2, DISTILGPT2, 0, 120_509_952),
        ("lora", models.lora, 82_060_032, LORA, 0, 120_657_408),
        ("batch_norm", models.batch_norm, 240, 240, 17, 257),
        ("non_persistent", models.non_persistent, 1010, 1010, 0, 1010),
        ("dynamic_int8", models.dynamic_int8, 1030, 20, 2, 1032),
        ("static_int8", models.static_int8, 224 + 10, 0, 6, 240),
        ("embedding_of_4_bits", models.embedding_of_4_bits, 80, 0, 0, 80),
        ("pruned", models.pruned, 1010, 1010, 1000, 2010),
        ("spectral_norm", models.spectral_norm, 1010, 1010, 110, 1120),
        ("parametrized", models.parametrized, 2050, 2050, 110 + 16, 2176),
        ("tied", models.tied, 200, 200, 0, 400),
        ("shared_layer", models.shared_layer, 28, 28, 9, 74),
        ("views", models.views, 24, 24, 0, 24),
        ("frozen", models.frozen, 1032, 22, 0, 1032),
    )
    def test_the_four_figures(self, build, parameters, trainable, buffers, sends):
        model = build()
        held = fedcount.describe(model)
        self.assertTrue(held.exact)
        self.assertEqual(held.parameters, parameters)
        self.assertEqual(fedcount.parameter_count_from_model(model)["parameters"], trainable)
        self.assertEqual(held.where(role="buffer").elements, buffers)
        self.assertEqual(sent(model), sends)
        self.assertIn(f"state_dict() sends: {sends:,} elements", str(held))
        self.assertEqual(held.warnings, ())
        in_a_nest = fedcount.describe([model])
        self.assertEqual(
            [(f"0/{t.path}", t.shape, t.role, t.trainable) for t in held],
            [(t.path, t.shape, t.role, t.trainable) for t in in_a_nest],
        )
        of_dict = fedcount.describe(model.state_dict())
        self.assertEqual((of_dict.parameters, of_dict.elements), (parameters, sends))

    @parameterized.parameters(
        ("distilgpt2, whose head is tied", models.distilgpt2),
        ("distilgpt2 with LoRA of rank 8", models.lora),
        ("`Conv2d(3, 8, 3)` and `BatchNorm2d(8)`", models.batch_norm),
        ("Dynamic int8, and `LayerNorm(10)`", models.dynamic_int8),
        ("Pruned by 90%", models.pruned),
        ("`LazyLinear(10)` and `LayerNorm(10)`", models.lazy),
    )
    def test_the_manual_has_each_librarys_answer(self, name, build):
        def numel(tensors):
            try:
                return f"{sum(tensor.numel() for tensor in tensors):,}"
            except (ValueError, AttributeError):
                return "raises"

        model = build()
        held = fedcount.describe(model)
        row = (
            name,
            f"{'' if held.exact else '≥ '}{held.parameters:,}",
            numel(model.parameters()),
            numel(model.state_dict().values()),
            f"{torchinfo.summary(model, verbose=0).total_params:,}",
        )
        self.assertIn(f"| {' | '.join(row)} |", (base.ROOT / "docs/counting.md").read_text("utf-8"))

    def test_a_buffer_that_is_not_persistent_is_state(self):
        self.assertEqual(
            models.elements(fedcount.describe(models.non_persistent())),
            {"model": 1010, "state": 500},
        )

    def test_a_module_says_what_its_tensors_are_whatever_their_names(self):
        model = nn.Module()
        model.running_mean = nn.Parameter(torch.ones(3), requires_grad=False)
        model.register_buffer("weight", torch.ones(5))
        model.shape, model.dtype = (7,), torch.float32
        self.assertEqual(models.elements(fedcount.describe(model)), {"model": 3, "buffer": 5})

    def test_a_parameter_wins_over_a_buffer_that_is_tied_to_it(self):
        model = nn.Sequential(models.linear())
        model.register_buffer("alias", model[0].weight.detach())
        self.assertEqual(
            models.elements(fedcount.describe(model)), {"duplicate": 1000, "model": 1010}
        )

    def test_pefts_own_dict(self):
        for targets, elements in ((["c_attn"], LORA), (["c_attn", "lm_head"], 39_153_032)):
            adapter = peft.get_peft_model_state_dict(models.lora(targets))
            self.assertEqual(fedcount.describe(adapter).elements, elements)

    def test_a_causal_mask_is_known_by_its_rank(self):
        held = fedcount.describe(
            {"h.0.attn.bias": torch.ones(1, 1, 8, 8), "h.1.attn.bias": torch.ones(8)}
        )
        self.assertEqual([tensor.role for tensor in held], ["buffer", "model"])

    @parameterized.parameters(
        ("_module.", opacus.GradSampleModule),
        ("_orig_mod.", functools.partial(torch.compile, backend="eager")),
        ("module.", nn.DataParallel),
        ("", torch.jit.script),
    )
    def test_wrappers(self, prefix, wrap):
        self.assertEqual(
            [(t.path, t.elements, t.trainable) for t in fedcount.describe(wrap(models.linear()))],
            [(f"{prefix}weight", 1000, True), (f"{prefix}bias", 10, True)],
        )

    def test_lazy_and_sparse_are_unknown(self):
        for source in (models.lazy(), models.lazy().state_dict()):
            held = fedcount.describe(source)
            self.assertEqual((held.parameters, held.unspecified_tensors), (20, 2))
        self.assertIsNone(fedcount.describe(models.lazy()[0].weight)[0].elements)
        self.assertIsNone(fedcount.describe(torch.eye(9).to_sparse())[0].elements)

    def test_a_quantized_lstm(self):
        expected = sum(parameter.numel() for parameter in nn.LSTM(4, 3).parameters())
        for source in (models.dynamic_lstm(), models.dynamic_lstm().state_dict()):
            self.assertEqual(fedcount.describe(source).parameters, expected)

    def test_no_forward_pass_is_run(self):
        class Net(nn.Linear):
            def __init__(self):
                super().__init__(100, 10)

            def forward(self):
                raise AssertionError("ran")

        for source in (Net, Net(), lambda: Net(), functools.partial(Net), torch.compile(Net())):
            self.assertEqual(fedcount.describe(source).parameters, 1010)
        with self.assertRaisesRegex(TypeError, "would run a model"):
            fedcount.describe(Net().forward)

    def test_parameters_and_named_parameters(self):
        model = models.frozen()
        names = [name for name, _ in model.named_parameters()]
        for wrap in (lambda items: items, list, dict):
            self.assertEqual(
                [t.path for t in fedcount.describe(wrap(model.named_parameters()))], names
            )
        self.assertEqual(fedcount.parameter_count_from_model(model.parameters())["parameters"], 22)
        trainable = filter(lambda parameter: parameter.requires_grad, model.parameters())
        self.assertEqual(fedcount.describe(trainable).parameters, 22)
        with self.assertRaisesRegex(fedcount.FedcountError, "only once"):
            fedcount.describe(trainable)
        with self.assertRaisesRegex(TypeError, "yields int"):
            fedcount.describe(number for number in range(3))

    def test_a_state_dicts_views(self):
        weights = models.batch_norm().state_dict()
        self.assertEqual(list(fedcount.describe(weights.items())), list(fedcount.describe(weights)))
        self.assertEqual(fedcount.describe(weights.values()).elements, 257)

    def test_a_training_loops_other_objects(self):
        model, generator = models.linear(), torch.Generator()
        schedule = torch.optim.lr_scheduler.StepLR(models.stepped(model), 2)
        held = fedcount.describe([model, generator, schedule, torch.amp.GradScaler("cpu")])
        self.assertEqual(
            models.elements(held), {"model": 1010, "state": generator.get_state().numel()}
        )

    def test_tensors_that_are_made_on_the_way_are_not_tied(self):
        self.assertEqual(fedcount.describe(torch.ones(2) for _ in range(50)).parameters, 100)

    def test_a_state_dict_that_leaves_weights_out(self):
        class Net(nn.Linear):
            def state_dict(self):
                return {"bias": self.bias.detach().half()}

        held = fedcount.describe(Net(100, 10))
        self.assertEqual(held.parameters, 1010)
        self.assertRegex(held.warnings[0], "leaves out weight")
        self.assertNotIn("sends", str(held))

    def test_adam(self):
        optimizer = models.stepped(models.linear())
        saved = optimizer.state_dict()
        private = opacus.optimizers.DPOptimizer(
            optimizer, noise_multiplier=1, max_grad_norm=1, expected_batch_size=1
        )
        for source in (optimizer, saved, saved["state"], optimizer.state, private):
            self.assertEqual(models.elements(fedcount.describe(source)), {"optimizer": 2022})

    def test_an_optimizer_before_its_first_step(self):
        optimizer = torch.optim.Adam(models.linear().parameters())
        for source in (optimizer, optimizer.state_dict()):
            held = fedcount.describe(source)
            self.assertEmpty(held)
            self.assertIn("first step()", "".join(held.warnings))

    @parameterized.parameters(
        "Adadelta Adafactor Adagrad AdamW Adamax ASGD NAdam RAdam RMSprop Rprop".split()
    )
    def test_every_optimizers_slots_are_known_by_name(self, name):
        state = models.stepped(models.linear(), getattr(torch.optim, name)).state_dict()["state"]
        total = sum(slot.numel() for slots in state.values() for slot in slots.values())
        self.assertEqual(models.elements(fedcount.describe(state)), {"optimizer": total})

    def test_a_checkpoint(self):
        saved = models.checkpoint()
        saved["options"] = argparse.Namespace(out=pathlib.Path("runs"), device=torch.device("cpu"))
        saved["accuracy"] = np.float64(0.5)
        held = fedcount.describe(saved)
        self.assertEqual(
            models.elements(held),
            {"optimizer": 484, "model": 240, "buffer": 17, "state": saved["random"].numel() + 2},
        )
        self.assertLen(held.warnings, 1)
        self.assertRegex(held.warnings[0], "left out: epoch")

    def test_a_checkpoint_with_several_models(self):
        model = models.linear()
        other = copy.deepcopy(model)
        for key, value, role, warnings in (
            ("best", model.state_dict(), "duplicate", 0),
            ("model_ema", other.state_dict(), "optimizer", 0),
            ("ema", other, "optimizer", 0),
            ("teacher", other.state_dict(), "model", 1),
        ):
            held = fedcount.describe({"model": model.state_dict(), key: value})
            self.assertEqual({t.role for t in held.where(path=f"{key}/*")}, {role})
            self.assertLen(held.warnings, warnings)

    def test_a_loose_tensor_beside_a_state_dict(self):
        weights = {"model": models.linear().state_dict()}
        for loose, parameters in ((torch.ones(5), 1010), (torch.ones(5, 5), 1035)):
            held = fedcount.describe(weights | {"loose": loose})
            self.assertEqual(held.parameters, parameters)
            self.assertRegex(held.warnings[0], "a guess.*: loose")

    def test_parameters_that_are_sent_in_another_form_are_no_buffers(self):
        model = opacus.layers.DPMultiheadAttention(8, 2)
        self.assertEqual(
            models.elements(fedcount.describe(model)), {"model": 4 * 72, "duplicate": 3 * 72}
        )

    def test_barts_bias_of_the_logits_is_a_buffer(self):
        import transformers

        with torch.device("meta"):
            model = transformers.BartForConditionalGeneration(
                transformers.BartConfig(encoder_layers=1, decoder_layers=1)
            )
        self.assertEqual(fedcount.describe(model.state_dict()).parameters, model.num_parameters())

    def test_a_subclass_that_is_not_quantized_gets_a_warning(self):
        class Packed(torch.Tensor):
            def __tensor_flatten__(self):
                return [], None

        held = fedcount.describe(torch.ones(2).as_subclass(Packed))
        self.assertRegex(held.warnings[0], "subclass of Tensor")

    @parameterized.parameters("uint1", "int2", "uint3", "uint4", "int4", "int7", "float4_e2m1fn_x2")
    def test_a_narrow_dtype_takes_the_bytes_that_pytorch_gives_it(self, dtype):
        tensor = torch.empty(10, 6, dtype=getattr(torch, dtype))
        model = nn.Module()
        model.register_buffer("codes", tensor)
        for source in (tensor, model):
            held = fedcount.describe(source)
            self.assertEqual((held.bytes, held.exact), (tensor.nbytes, True))

    def test_a_generators_state_among_the_weights(self):
        saved = {**models.linear().state_dict(), "cpu_rng_state": torch.get_rng_state()}
        self.assertEqual(fedcount.describe(saved).parameters, 1010)

    def test_a_plain_nest_of_tensors_is_all_model(self):
        nest = {"a": {"w": torch.ones(2, 2)}, "gain": torch.ones(()), "ids": torch.arange(3)}
        self.assertEqual(models.elements(fedcount.describe(nest)), {"model": 8})

    def test_as_a_source_and_in_a_budget(self):
        self.write("nets.py", "from tests.support.torch_models import batch_norm")
        self.assertIn("state_dict() sends: 257", self.output("count", "nets.py:batch_norm"))
        self.assertNotIn("sends", self.output("count", "nets.py:batch_norm", "--include", "0.*"))
        size = 256 * 4 + 8
        for limit, code in ((size, 0), (size - 1, 1)):
            budget = f'[[budget]]\nsource = "nets.py:batch_norm"\nmax_bytes = {limit}'
            self.write("fedcount.toml", budget)
            self.assertEqual(self.run_command("check").code, code)

    @parameterized.parameters(
        (models.distilgpt2, "1.5 times .* tied weights"),
        (models.lora, "818 times .* frozen weights .* tied weights"),
        (models.pruned, "2.0 times .* masks"),
    )
    def test_the_table_says_why_much_more_is_sent(self, build, remark):
        self.assertRegex(" ".join(str(fedcount.describe(build)).split()), remark)

    def test_the_table_has_no_remark_where_little_more_is_sent(self):
        self.assertRegex(str(fedcount.describe(models.batch_norm)), r"sends: 257 .*\s*$")


if __name__ == "__main__":
    absltest.main()
