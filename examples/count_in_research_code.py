"""Counts the tensors in a type, and the weights of a model."""

import numpy as np
import tensorflow as tf
import tensorflow_federated as tff
from models import mcmahan_cnn

import fedcount

batch = tff.StructType([("x", tff.TensorType(np.float32, [20, 784])), ("y", (np.int32, [None]))])

print("all:", dict(fedcount.count_tensors_in_type(batch)))
print("floats:", dict(fedcount.count_tensors_in_type(batch, lambda t: t.dtype == tf.float32)))
print("model:", dict(fedcount.parameter_count_from_model(mcmahan_cnn)))
