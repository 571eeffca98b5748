"""JAX and Keras."""

import jax
import keras
import optax
from flax import nnx
from flax.training.train_state import TrainState
from replies import arrays, config, metrics


@jax.jit
def step(params, x, y):
    def loss(params):
        return ((x @ params["w"] + params["b"] - y) ** 2).mean()

    value, gradients = jax.value_and_grad(loss)(params)
    return jax.tree.map(lambda p, g: p - 0.1 * g, params, gradients), value


def known_jax(x, y):
    params, loss = step({"w": jax.numpy.ones(8), "b": jax.numpy.ones(())}, x, y)
    return arrays(*params.values()) | metrics(loss=float(loss))


def known_train_state(x, y):
    return arrays(*jax.tree.leaves(train_state(x, y).params))


def unknown_train_state_threshold(x, y):
    weights = jax.jit(lambda state: state.params["w"] * 2)(train_state(x, y))
    return arrays(weights[weights > 1])


def train_state(x, y):
    params = {"w": jax.numpy.ones(8), "b": jax.numpy.ones(())}
    state = TrainState.create(apply_fn=None, params=params, tx=optax.sgd(0.1, momentum=0.9))
    trained, _ = step(params, x, y)
    return state.replace(params=trained).apply_gradients(grads=trained)


def known_nnx(x, y):
    return arrays(*jax.tree.leaves(nnx.state(trained_nnx(x, y))))


def unknown_nnx_threshold(x, y):
    kernel = trained_nnx(x, y).kernel[...]
    return arrays(kernel[abs(kernel) > 1])


def trained_nnx(x, y):
    model = nnx.Linear(8, 5, rngs=nnx.Rngs(0))
    optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)
    _, gradients = nnx.value_and_grad(lambda model: model(x).mean())(model)
    optimizer.update(model, gradients)
    return model


def network(*first):
    model = keras.Sequential([*first, keras.layers.Dense(5)])
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def known_keras(x, y):
    model = network(keras.Input((8,)))
    history = model.fit(x, y, epochs=2, batch_size=40, verbose=0).history
    _loss, accuracy = model.evaluate(x, y, batch_size=40, verbose=0)
    return arrays(*model.get_weights()) | metrics(**history) | config(a=accuracy)


def known_history_with_an_object_for_a_loss(x, y):
    model = network(keras.Input((8,)))
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(), metrics=["accuracy"])
    return metrics(**model.fit(x, y, epochs=2, batch_size=40, verbose=0).history)


def unknown_history_after_a_second_compile(x, y):
    model = network(keras.Input((8,)))
    model.compile("sgd", "sparse_categorical_crossentropy")
    return metrics(**model.fit(x, y, epochs=2, batch_size=40, verbose=0).history)


def unknown_built_by_fit(x, y):
    model = network()
    model.fit(x, y, batch_size=40, verbose=0)
    return arrays(*model.get_weights())


def unknown_input_shape(x, y):
    return arrays(*network(keras.Input(x.shape[1:])).get_weights())


def known_head_on_a_trained_base(x, y):
    base, inputs = network(keras.Input((8,))), keras.Input((8,))
    base.fit(x, y, batch_size=40, verbose=0)
    outputs = keras.layers.Dense(2)(keras.ops.relu(base(inputs)))
    return arrays(*keras.Model(inputs, outputs).get_weights(), *network(base).get_weights()[:2])


def unknown_list_that_a_callback_keeps(x, y):
    class Recording(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            losses.append(logs["loss"])

    losses = []
    network(keras.Input((8,))).fit(x, y, batch_size=40, verbose=0, callbacks=[Recording()])
    return metrics(losses=losses)
