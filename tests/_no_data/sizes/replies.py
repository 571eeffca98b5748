"""What a case returns: the records of its reply."""

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, MetricRecord


def arrays(*values):
    return {"arrays": ArrayRecord([np.asarray(value) for value in values])}


def metrics(**values):
    return {"metrics": MetricRecord(values)}


def config(**values):
    return {"config": ConfigRecord(values)}
