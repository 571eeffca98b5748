"""TFF 0.87 or federated-language, whichever is installed, under one name."""

import importlib.util

import numpy as np

IS_TFF = importlib.util.find_spec("tensorflow_federated") is not None

if IS_TFF:
    import tensorflow_federated as lang
    from tensorflow_federated.python.core.impl.context_stack import set_default_context

    types = lang.types
    # Calling a computation would start a server. With no context, it raises instead.
    set_default_context.set_no_default_context()
else:
    import federated_language as lang

    types = lang
    lang.framework.set_no_default_context()


def tensor(*shape, dtype=np.float32):
    return types.TensorType(dtype, shape)


def at_server(member):
    return types.FederatedType(member, lang.SERVER)


def at_clients(member, all_equal=False):
    return types.FederatedType(member, lang.CLIENTS, all_equal)


def random_type(random, depth=4, allowed=("struct", "sequence", "federated", "function")):
    """Returns a type of any kind. `allowed` narrows as TFF's rules for nesting do."""
    kind = random.choice(
        ["tensor", "tensor", "abstract", "placement", *(allowed * 2 if depth else ())]
    )
    if kind == "tensor":
        dtype = random.choice([np.float32, np.float64, np.int32, np.int8, np.bool_, np.str_])
        shape = [random.choice([0, 1, 2, 7, 300, None]) for _ in range(random.randrange(4))]
        return types.TensorType(dtype, None if random.random() < 0.1 else shape)
    if kind == "struct":
        names = [
            random.choice([None, f"n{at}", f"a b/é{at}:0"]) for at in range(random.randrange(5))
        ]
        return types.StructType([(name, random_type(random, depth - 1, allowed)) for name in names])
    if kind == "sequence":
        return types.SequenceType(random_type(random, depth - 1, ("struct",)))
    if kind == "federated":
        member = random_type(random, depth - 1, ("struct", "sequence"))
        return random.choice([at_server(member), at_clients(member), at_clients(member, True)])
    if kind == "function":
        parameter = random.choice([None, random_type(random, depth - 1)])
        return types.FunctionType(parameter, random_type(random, depth - 1))
    return types.AbstractType("T") if kind == "abstract" else types.PlacementType()
