"""Files that PyTorch wrote, against the objects that they were written from."""

import argparse
import collections
import datetime
import os
import tracemalloc
import types

import ml_dtypes
import numpy as np
import torch
from absl.testing import absltest, parameterized
from torch import nn

import fedcount
from tests.support import base
from tests.support import torch_models as models

ZIP_AND_LEGACY = [True, False]
WHOLE = [
    *(models.batch_norm, models.non_persistent, models.tied, models.shared_layer, models.frozen),
    *(models.views, models.lazy, models.pruned, models.spectral_norm),
    *(models.dynamic_int8, models.dynamic_lstm, models.static_int8, models.embedding_of_4_bits),
]


def rows(inventory):
    return [(t.path, t.shape, t.dtype, t.role, t.trainable) for t in inventory]


class Trap:
    def __reduce__(self):
        return os.mkdir, ("made",)


class Subclass(torch.Tensor):
    pass


class FilesTest(base.TestCase):
    def setUp(self):
        super().setUp()
        self.enter_context(models.quietly())

    def read(self, value, is_zip=True, **options):
        torch.save(value, "saved", _use_new_zipfile_serialization=is_zip, **options)
        return fedcount.read("saved")

    def assert_agrees(self, value, **options):
        held = self.read(value, **options)
        self.assertEqual(rows(held), rows(fedcount.describe(value)))
        return held

    @parameterized.product(
        build=[*WHOLE, models.parametrized, models.quantization_aware], is_zip=ZIP_AND_LEGACY
    )
    def test_a_state_dict(self, build, is_zip):
        model = build()
        held = self.assert_agrees(model.state_dict(), is_zip=is_zip)
        self.assertIn("state_dict() sends", str(held))
        sent = [(t.path, t.role) for t in fedcount.describe(model) if t.role != "state"]
        self.assertEqual([(t.path, t.role) for t in held], sent)

    @parameterized.product(build=WHOLE, is_zip=ZIP_AND_LEGACY)
    def test_a_whole_module(self, build, is_zip):
        self.assert_agrees(build(), is_zip=is_zip)

    def test_wrapped_traced_and_meta_modules(self):
        with torch.device("meta"):
            meta = models.tied()
        wrapped = nn.DataParallel(models.tied()), torch.compile(models.tied(), backend="eager")
        for model in (meta, *wrapped, torch.fx.symbolic_trace(models.tied())):
            self.assertEqual(self.assert_agrees(model).parameters, 200)

    @parameterized.product(is_zip=ZIP_AND_LEGACY, pickle_protocol=[2, 3, 4, 5])
    def test_a_checkpoint(self, **options):
        held = self.assert_agrees(models.checkpoint(), **options)
        self.assertEqual((held.parameters, held.where(role="optimizer").elements), (240, 484))
        self.assertEqual(held.warnings, fedcount.describe(models.checkpoint()).warnings)

    def test_a_state_dict_is_a_model_whatever_its_keys(self):
        model = nn.Module()
        model.ax, model.gain = nn.Parameter(torch.ones(4, 4)), nn.Parameter(torch.ones(()))
        held = self.assert_agrees({"net": model.state_dict(), "loss": torch.ones(())})
        self.assertEqual(models.elements(held), {"model": 17, "state": 1})

    def test_a_list_of_matrices_beside_a_model(self):
        model = models.linear()
        copies = [parameter.detach().clone() for parameter in model.parameters()]
        held = self.assert_agrees({"net": model.state_dict(), "ema": {"shadow_params": copies}})
        self.assertEqual(models.elements(held), {"model": 1010, "optimizer": 1010})
        held = self.assert_agrees({"net": model.state_dict(), "others": copies})
        self.assertEqual(held.parameters, 2020)
        self.assertRegex(held.warnings[0], "parameters, which is a guess.*: others/0, others/1")

    def test_a_checkpoint_with_its_runs_options(self):
        options = types.SimpleNamespace(layer=nn.ReLU, dtype=torch.half, day=datetime.date.min)
        held = self.assert_agrees({"net": models.linear().state_dict(), "options": options})
        self.assertEqual(held.parameters, 1010)

    def test_an_optimizer_that_was_saved_whole(self):
        model = models.linear()
        held = self.assert_agrees({"optimizer": models.stepped(model), "model": model})
        self.assertEqual(models.elements(held), {"optimizer": 2022, "model": 1010})

    def test_lightning(self):
        import lightning
        from lightning.fabric.plugins import environments

        class Model(lightning.LightningModule):
            def __init__(self, class_weights):
                super().__init__()
                self.save_hyperparameters()
                self.net = models.batch_norm()

            def training_step(self, batch):
                loss = self.net(batch).mean()
                self.log("loss", loss)
                return loss

            def configure_optimizers(self):
                return torch.optim.Adam(self.parameters())

        best = lightning.pytorch.callbacks.ModelCheckpoint(monitor="loss")
        trainer = lightning.Trainer(
            max_epochs=1,
            callbacks=[best],
            accelerator="cpu",
            plugins=[environments.LightningEnvironment()],
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(Model(torch.ones(7, 7)), torch.utils.data.DataLoader(torch.randn(2, 3, 4, 4)))
        found = models.elements(fedcount.read(best.best_model_path))
        self.assertGreater(found.pop("state"), 7 * 7)
        found.pop("duplicate", None)  # The best score is saved under several names.
        self.assertEqual(found, {"model": 240, "buffer": 17, "optimizer": 484})

    @parameterized.parameters(models.batch_norm, models.frozen, models.tied, models.dynamic_int8)
    def test_torchscript(self, build):
        model = torch.jit.script(build())
        model.save("saved")
        held = fedcount.read("saved")
        self.assertCountEqual(
            [(t.path, t.role, t.trainable) for t in held if t.shape],
            [(t.path, t.role, t.trainable) for t in fedcount.describe(model) if t.shape],
        )
        self.assertEqual(held.parameters, fedcount.describe(build()).parameters)
        self.assertEqual("sends" in str(held), build is not models.dynamic_int8)

    def test_a_scripted_quantized_convolution(self):
        model = torch.jit.script(models.static_int8())
        model.save("saved")
        for held in (fedcount.read("saved"), fedcount.describe(model)):
            self.assertEqual(held.parameters, 8 * 3 * 3 * 3 + 8 + 4 * 2 + 2)

    def test_traced_and_frozen_torchscript(self):
        traced = torch.jit.trace(models.linear().eval(), torch.ones(1, 100))
        for model, trainable in ((traced, 1010), (torch.jit.freeze(traced), 0)):
            model.save("saved")
            for held in (fedcount.read("saved"), fedcount.describe(torch.jit.load("saved"))):
                self.assertEqual(held.parameters, 1010)
                self.assertEqual(held.where(trainable=True).elements, trainable)

    @parameterized.parameters(*ZIP_AND_LEGACY)
    def test_every_dtype_and_layout(self, is_zip):
        names = "bool uint8 int8 int16 int32 int64 uint16 uint32 uint64 float16 bfloat16 float32"
        names += " float64 complex64 complex128 float8_e4m3fn float8_e5m2"
        dense = [torch.zeros(2, 3, dtype=getattr(torch, name)) for name in names.split()]
        self.assertEqual(
            [t.bytes for t in self.assert_agrees(dense, is_zip=is_zip)], [t.nbytes for t in dense]
        )
        eye, marked = torch.eye(3), torch.ones(2)
        marked.note = "text"
        others = [
            *(eye.to_sparse(), eye.to_sparse_csr(), torch.nested.nested_tensor([eye, eye])),
            *(
                torch.ones(2).as_subclass(Subclass),
                np.float32(1),
            ),
            *(marked, torch.empty(0, 3), torch.empty(4, device="meta"), np.ones((2, 3), "f2")),
            torch.empty(2, 3, dtype=torch.float4_e2m1fn_x2),
        ]
        self.assertEqual(
            [t.elements for t in self.assert_agrees(others, is_zip=is_zip)],
            [None, None, None, 2, 1, 2, 0, 4, 6, 12],
        )

    @parameterized.parameters(*ZIP_AND_LEGACY)
    def test_unknown_classes_are_inert_and_their_tensors_count(self, is_zip):
        holder = argparse.Namespace(net=models.linear().state_dict(), trap=Trap())
        holder.itself = holder
        held = self.read({"run": holder, "last": collections.deque([torch.ones(2, 2)])}, is_zip)
        self.assertEqual([t.path for t in held], ["run/net/weight", "run/net/bias", "last/0"])
        self.assertIn("argparse.Namespace", "".join(held.warnings))
        self.assertFalse(os.path.exists("made"))
        torch.load("saved", weights_only=False)
        self.assertTrue(os.path.exists("made"))

    def test_a_plain_attribute_is_no_parameter(self):
        model = models.linear()
        model.scratch = torch.ones(7)
        self.assertRegex(self.assert_agrees(model).warnings[0], "left out.*: scratch")

    @parameterized.parameters(*ZIP_AND_LEGACY)
    def test_two_saves_in_one_file_are_a_lower_bound(self, is_zip):
        with open("saved", "wb") as file:
            for model in (models.linear(), models.linear()):
                torch.save(model.state_dict(), file, _use_new_zipfile_serialization=is_zip)
        held = fedcount.read("saved")
        self.assertEqual((held.parameters, held.exact), (1010, False))
        self.assertIn("more than one `torch.save`", held.warnings[0])

    def test_pytorchs_other_formats_are_named(self):
        from torch import package
        from torch.distributed import checkpoint

        model = models.linear()
        checkpoint.save(model.state_dict(), checkpoint_id="parts")
        for path in ("parts", "parts/__0_0.distcp"):
            self.assert_refused("distcp: a part of a torch.distributed.checkpoint", "count", path)
        with package.PackageExporter("packed.pt") as exporter:
            exporter.extern("**")
            exporter.save_pickle("model", "data.pkl", model)
        self.assert_refused("a torch.package, which isn't read", "count", "packed.pt")
        torch.export.save(torch.export.export(model, (torch.ones(1, 100),)), "program.pt2")
        self.assert_refused("a program of torch.export", "count", "program.pt2")

    def test_a_report_of_a_module_keeps_the_four_figures(self):
        torch.save(models.tied(), "saved")
        self.write("report.json", self.output("count", "saved", "--json"))
        self.assertEqual(self.output("count", "report.json"), self.output("count", "saved"))
        self.assertIn("state_dict() sends: 400", self.output("count", "report.json"))

    def test_a_file_with_no_checksums(self):
        torch.serialization.set_crc32_options(False)
        self.addCleanup(torch.serialization.set_crc32_options, True)
        self.assert_agrees(models.linear())

    @parameterized.parameters(*ZIP_AND_LEGACY)
    def test_hist_reads_each_views_own_values(self, is_zip):
        flat = torch.randn(900, 700, generator=torch.Generator().manual_seed(0))
        views = [flat.t(), flat[5:, 3], flat[::2, 10:20], flat[0].expand(500, 700), flat[3, 4]]
        views.append(flat[:2].bfloat16())
        self.read([*views, flat.t()], is_zip)
        values = np.concatenate([view.double().numpy().ravel() for view in views])
        counts, _ = np.histogram(values, 50, (values.min(), values.max()))
        drawn = self.json("hist", "saved", "--bins", 50, "--percentiles", 0, 100)
        self.assertEqual(drawn["counts"], counts.tolist())

    @parameterized.product(
        dtype=["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4", "float16"], protocol=[2, 5]
    )
    def test_a_numpy_array_of_any_numeric_dtype(self, dtype, protocol):
        array = np.ones([3, 5], getattr(ml_dtypes, dtype, dtype))
        held = self.read({"w": array, "masked": np.ma.ones(2)}, pickle_protocol=protocol)
        self.assertEqual(
            [(t.path, t.shape, t.dtype, t.bytes) for t in held],
            [("w", (3, 5), dtype, array.nbytes), ("masked", (2,), "float64", 16)],
        )
        self.assertEmpty(held.warnings)

    def test_an_array_of_jax(self):
        import jax.numpy as jnp

        held = self.read({"w": jnp.ones([3, 5], "bfloat16")})
        self.assertEqual([(t.path, t.shape, t.bytes) for t in held], [("w", (3, 5), 30)])

    @parameterized.parameters("quint4x2", "quint2x4")
    def test_each_row_of_a_packed_dtype_starts_a_byte(self, dtype):
        with models.quietly():
            tensor = torch.quantize_per_tensor(torch.ones(3, 5), 1.0, 0, getattr(torch, dtype))
            for held in (self.read(tensor), fedcount.describe(tensor)):
                self.assertEqual(held.bytes, tensor.untyped_storage().nbytes())

    @parameterized.product(is_zip=ZIP_AND_LEGACY, protocol=[2, 4])
    def test_a_numpy_array_that_is_too_long_to_read(self, is_zip, protocol):
        saved = {"w": np.ones([600, 1000], "f4"), "b": torch.ones(3)}
        self.assertEqual(self.read(saved, is_zip, pickle_protocol=protocol).parameters, 600_003)

    @parameterized.parameters(*ZIP_AND_LEGACY)
    def test_numpys_values_are_not_kept_in_memory(self, is_zip):
        self.read([np.zeros(200_000, "u1") for _ in range(100)], is_zip)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        self.assertEqual(fedcount.read("saved").bytes, 20_000_000)
        self.assertLess(tracemalloc.get_traced_memory()[1], 5_000_000)


if __name__ == "__main__":
    absltest.main()
