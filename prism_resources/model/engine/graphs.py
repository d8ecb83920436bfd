"""CUDA graphs, which replay a decoding step without launching each kernel from Python."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

_latest_graphs: dict[torch.device, "torch.cuda.CUDAGraph"] = {}  # each keeps its memory pool alive


@cache
def _get_capture_stream(device: torch.device) -> "torch.cuda.Stream":
    return torch.cuda.Stream(device)


def capture_graph(function: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """Return a function that repeats the kernels of `function`, on the same tensors.

    Each capture takes over the memory of the one before, which must not be replayed again.
    `torch.cuda.graph` would instead empty the allocator's cache for every batch.
    """
    if device.type != "cuda":
        return function
    graph, previous = torch.cuda.CUDAGraph(), _latest_graphs.get(device)
    with torch.cuda.stream(_get_capture_stream(device)):
        graph.capture_begin(
            previous.pool() if previous else None, capture_error_mode="thread_local"
        )
        try:
            output = function()
        finally:
            graph.capture_end()
    _latest_graphs[device] = graph

    def replay_graph() -> Tensor:
        graph.replay()
        return output

    return replay_graph
