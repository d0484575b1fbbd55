"""The engine: makes an algorithm's policies and losses into fast calls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_drl.contracts import LOSS, WEIGHT, Arrays, Behaviour, Tensors
from lit_drl.engine.capture import Captured, CaptureMode
from lit_drl.engine.precision import autocast
from lit_drl.engine.stepping import stepper_for

Function = Callable[[TensorDict], Tensors]
METRICS, DIVISOR = "metrics", "divisor"


@dataclass
class Engine:
    """Where and how the functions of `owner`'s networks run."""

    owner: nn.Module
    device: torch.device
    mode: CaptureMode
    dtype: torch.dtype = torch.float32
    batch_dims: int = 1

    def captured(self, function: Function, name: str) -> Captured:
        return Captured(function, self.owner, name, self.batch_dims, self.mode)

    def autocast(self) -> torch.autocast:
        return autocast(self.device, self.dtype)

    def behaviour(self, choose: Function) -> Behaviour:
        """One of an actor's methods, as a function from arrays to arrays."""

        def act(inputs: TensorDict) -> Tensors:
            with torch.no_grad(), self.autocast():
                return choose(inputs)

        captured, device = Captured(act, self.owner, "policy", 1, self.mode, patience=10), self.device

        def on_cpu(inputs: Arrays) -> Arrays:
            outputs = captured({key: torch.from_numpy(array) for key, array in inputs.items()})
            return {key: tensor.numpy() for key, tensor in outputs.items()}

        def on_device(inputs: Arrays) -> Arrays:
            outputs = captured({key: torch.from_numpy(array).to(device) for key, array in inputs.items()})
            return {key: tensor.cpu().numpy() for key, tensor in outputs.items()}

        return on_cpu if device.type == "cpu" else on_device


class GradientStep:
    """One optimiser step down the mean of a per-sample loss, weighted if the batch has weights."""

    def __init__(
        self, engine: Engine, loss: Function, optimizer: torch.optim.Optimizer, max_grad_norm: float | None
    ) -> None:
        self.engine, self.loss, self.optimizer, self.max_grad_norm = engine, loss, optimizer, max_grad_norm
        self.apply = stepper_for(optimizer)
        self.parameters = self.apply.parameters
        self.metric_names: list[str] = []
        self.gradients = engine.captured(self._gradients, "update")

    def __call__(self, batch: Tensors) -> Tensor:
        """Takes the step, and returns the batch means that `metric_names` names."""
        outputs = self.gradients(batch)
        metrics, divisor = outputs.pop(METRICS), outputs.pop(DIVISOR, None)
        self.apply(list(outputs.values()), divisor)
        return metrics

    def _gradients(self, batch: TensorDict) -> Tensors:
        with self.engine.autocast():
            per_sample = self.loss(batch)
        weight = batch.get(WEIGHT, None)
        means = {
            str(name): (values if weight is None else values * weight).mean() for name, values in per_sample.items()
        }
        gradients = list(torch.autograd.grad(means[LOSS], self.parameters, materialize_grads=True))
        for index, (gradient, parameter) in enumerate(zip(gradients, self.parameters, strict=True)):
            # Fused optimisers walk both through memory in step, and write to each gradient.
            if gradient.stride() != parameter.stride() or any(gradient is other for other in gradients[:index]):
                gradients[index] = torch.empty_like(parameter).copy_(gradient)
        outputs: Tensors = {str(index): gradient for index, gradient in enumerate(gradients)}
        if self.max_grad_norm:
            means["grad_norm"] = _norm(gradients)
            outputs[DIVISOR] = (means["grad_norm"] / self.max_grad_norm).clamp(min=1)
        self.metric_names = list(means)
        return outputs | {METRICS: torch.stack([mean.detach() for mean in means.values()])}


def _norm(tensors: list[Tensor]) -> Tensor:
    """Dot products use every thread, which torch's norm does not; small tensors share one."""
    vectors = [_in_memory_order(tensor) for tensor in tensors]
    small = [vector for vector in vectors if len(vector) < 2**17]
    vectors = [vector for vector in vectors if len(vector) >= 2**17] + ([torch.cat(small)] if small else [])
    return reduce(torch.add, (vector @ vector for vector in vectors)).sqrt()


def _in_memory_order(tensor: Tensor) -> Tensor:
    return (tensor if tensor.is_contiguous() else tensor.permute(tensor.dim_order())).reshape(-1)


def unstack(stack: TensorDict, device: torch.device) -> Iterator[Tensors]:
    """The minibatches of a stack, on `device`."""
    keys, tensors = zip(*stack.items(include_nested=True, leaves_only=True), strict=True)
    for minibatch in zip(*(tensor.to(device).unbind() for tensor in tensors), strict=True):
        yield dict(zip(keys, minibatch, strict=True))
