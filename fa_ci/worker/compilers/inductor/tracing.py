"""What code is told about its tensors while Dynamo traces it. The graph itself stays on the CPU."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import torch

from fa_ci.worker.device import host_memory
from fa_ci.worker.device.placing import is_gpu
from fa_ci.worker.device.properties import DeviceProperties

GPU = torch.device("cuda", 0)


def is_for_the_gpu(inputs: Iterable[Any]) -> bool:
    """A region with no tensor for an input makes its own, which nearly always means on the GPU."""
    tensors = [each for each in inputs if isinstance(each, torch.Tensor)]
    return not tensors or any(host_memory.memory_of(each) == "gpu" for each in tensors)


def answer_for_the_gpu(module: Any) -> None:
    """On a CPU, FlexAttention would refuse its backward pass and drop its log-sum-exp."""

    def answer(name: str, on_a_gpu: Any) -> None:
        on_the_host = getattr(module.TensorVariable, name)

        def attribute(variable: Any, tx: Any) -> Any:
            inputs = [node.meta["grapharg"] for node in tx.output.root_tracer.graph.nodes if "grapharg" in node.meta]
            if is_for_the_gpu(each.example for each in inputs):
                return module.ConstantVariable.create(on_a_gpu)
            return on_the_host(variable, tx)

        setattr(module.TensorVariable, name, attribute)

    answer("method_attr_device", GPU)
    answer("method_attr_is_cuda", True)


def take_properties_for_a_constant(module: Any) -> None:
    """Dynamo does so with a real GPU's."""
    module.common_constant_types.add(DeviceProperties)


def record_for_the_cpu(module: Any) -> None:
    """Keep `device=x.device` from putting CUDA into the graph."""
    record = module.SubgraphTracer.create_proxy

    def on_cpu(value: Any) -> Any:
        return torch.device("cpu") if isinstance(value, (str, torch.device)) and is_gpu(value) else value

    @functools.wraps(record)
    def create_proxy(tracer: Any, kind: str, target: Any, args: Any, kwargs: Any, *rest: Any, **more: Any) -> Any:
        if (kind, target) == ("call_method", "cuda"):
            target, args, kwargs = "to", (args[0], "cpu"), {}
        kwargs = {name: on_cpu(value) for name, value in kwargs.items()}
        return record(tracer, kind, target, tuple(map(on_cpu, args)), kwargs, *rest, **more)

    module.SubgraphTracer.create_proxy = create_proxy


def allow_flex_attention(module: Any) -> None:
    """Let the uncompiled one have a backward pass too, because tests take it for their reference."""
    module._validate_device = _accept


def _accept(query: Any, key: Any, value: Any) -> None:
    return None
