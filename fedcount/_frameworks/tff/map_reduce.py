"""TFF's own `MapReduceForm`, and the scalars in it."""

import sys
from typing import Any

from fedcount._core.errors import FedcountError, some
from fedcount._signatures import libraries, live_types


def compile_form(source: Any) -> Any:
    tff = sys.modules[libraries.TFF]
    is_aggregation = isinstance(source, tff.templates.AggregationProcess)
    backend = tff.backends.mapreduce
    try:
        computation = _as_round(source) if is_aggregation else libraries.computation_of(source)
        if hasattr(backend, "get_map_reduce_form_for_computation"):
            return backend.get_map_reduce_form_for_computation(computation)
        # Releases such as 0.33 compile only a whole process.
        process = tff.templates.IterativeProcess(source.initialize, computation)
        return backend.get_map_reduce_form_for_iterative_process(process)
    except Exception as error:  # The compiler's own errors share no narrower base.
        reason = str(error).strip().partition("\n")[0][:300]
        raise FedcountError(
            f"TFF can't compile this to a MapReduceForm, though `payload` may count it: {reason}"
        ) from error


def _as_round(process: Any) -> Any:
    """Wraps an aggregation in two arguments and two results, as the compiler takes a round.

    The measurements are among the results, since the compiler drops what those don't need.
    """
    language = libraries.language_of_tff()
    # Wrapped as it is, the distributed DP aggregator would nest past protobuf's limit.
    # Flattening is the compiler's own first step, so it changes nothing that is sent.
    compiler = sys.modules[f"{libraries.TFF}.python.core.impl.compiler.transformations"]
    flat = compiler.to_call_dominant(process.next.to_building_block())
    next_round = language.framework.ConcreteComputation.from_building_block(flat)
    state_type, *client_types = process.next.type_signature.parameter
    inputs_type = language.FederatedType([type_.member for type_ in client_types], language.CLIENTS)

    def one_round(state: Any, inputs: Any) -> Any:
        output = next_round(state, *(inputs[at] for at in range(len(client_types))))
        return output[0], language.federated_zip((output[1], output[2]))

    return language.federated_computation(one_round, state_type, inputs_type)


def scalars_in(form: Any) -> int:
    aggregated = live_types.inventory(form.work.type_signature.result)
    if unknown := [tensor.path for tensor in aggregated if tensor.elements is None]:
        raise FedcountError(
            f"the number of aggregated scalars is unknown: there are at least"
            f" {aggregated.elements:,}, and an unknown shape or a sequence at {some(unknown)}"
            " of the form's work result; `payload` lists what is known"
        )
    return aggregated.elements
