import asyncio
import collections

import keras
import numpy as np
import tensorflow as tf
from absl.testing import absltest

import fedcount
from tests.support import base, keras_models
from tests.support.live import lang as tff


class OlderFilesTest(base.TestCase):
    def test_program_state(self):
        weights = tff.learning.models.ModelWeights([np.ones([3, 4], "f4")], [np.ones(5, "f4")])
        finalizer = collections.OrderedDict(accumulator=[np.ones([3, 4], "f4")])
        state = tff.learning.templates.LearningAlgorithmState(
            weights, (), (), np.float32(1), finalizer
        )
        manager = tff.program.FileProgramStateManager(str(self.folder))
        asyncio.run(manager.save((state, 7), 7))
        held = fedcount.read(self.folder)
        self.assertEqual(
            {role: part.elements for role, part in held.group_by("role").items()},
            {"model": 17, "optimizer": 12, "state": 2},
        )
        self.assertEqual(held.where(trainable=True).elements, 12)

    def test_legacy_optimizers_with_and_without_slots(self):
        legacy = keras.optimizers.legacy
        scaled = keras.mixed_precision.LossScaleOptimizer(legacy.Adam())
        for optimizer in (legacy.SGD(), legacy.Adam(amsgrad=True), scaled):
            model = keras_models.trained(keras_models.small(), optimizer)
            prefix = tf.train.Checkpoint(model=model, train_op=optimizer).save("run/ckpt")
            model.save("m.h5")
            self.assertEqual(
                [fedcount.read(path).parameters for path in (prefix, "m.h5")], [75, 75]
            )


if __name__ == "__main__":
    absltest.main()
