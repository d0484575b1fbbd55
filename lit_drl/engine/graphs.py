"""Tracing a function into a flat graph, and compiling that. All use of torch's unstable APIs is here."""

import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.fx import GraphModule
from torch.fx.experimental.proxy_tensor import make_fx

Graph = Callable[..., Sequence[Tensor]]


def trace(function: Callable[[], Sequence[Tensor]], tensors: Sequence[Tensor]) -> GraphModule:
    """Runs `function` once, and returns its tensor operations as a function of `tensors`."""
    # make_fx knows a tensor by its identity, so it also follows those that `function` closes over.
    graph = make_fx(lambda _: list(function()))(list(tensors)).graph
    module = graph.owning_module
    for node in list(graph.nodes):
        if node.target in (torch.ops.aten.detach.default, torch.ops.aten.alias.default):
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)
    graph.set_codegen(torch.fx.CodeGen())  # plain positional arguments
    graph.eliminate_dead_code()
    module.recompile()
    return module


def compile_graph(graph: GraphModule, tensors: Sequence[Tensor]) -> Graph:
    """The graph through Inductor. On a CPU this needs a C++ compiler."""
    import torch._inductor

    # With fallback_random the compiled code draws the same random numbers as the graph.
    options = {"fallback_random": True, "size_asserts": False, "compile_threads": 1}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        return torch._inductor.compile(graph, list(tensors), options)
