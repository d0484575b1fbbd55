"""The engine: makes an algorithm's policies and losses into fast calls."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_drl.contracts import LOSS, Arrays, Behaviour, Tensors
from lit_drl.engine.capture import Captured
from lit_drl.engine.precision import autocast

Function = Callable[[TensorDict], Tensors]
METRICS = "metrics"


@dataclass
class Engine:
    """Where and how the functions of `owner`'s networks run."""

    owner: nn.Module
    device: torch.device
    dtype: torch.dtype = torch.float32
    capture: bool = True
    compile_at: int | None = None
    batch_dims: int = 1

    def captured(self, function: Function, name: str) -> Captured:
        return Captured(function, self.owner, name, self.batch_dims, self.capture, self.compile_at)

    def autocast(self) -> torch.autocast:
        return autocast(self.device, self.dtype)

    def behaviour(self, choose: Function) -> Behaviour:
        """One of an actor's methods, as a function from arrays to arrays."""

        def act(inputs: TensorDict) -> Tensors:
            with torch.no_grad(), self.autocast():
                return choose(inputs)

        captured, device = Captured(act, self.owner, "policy", enabled=self.capture), self.device

        def on_cpu(inputs: Arrays) -> Arrays:
            outputs = captured({key: torch.from_numpy(array) for key, array in inputs.items()})
            return {key: tensor.numpy() for key, tensor in outputs.items()}

        def on_device(inputs: Arrays) -> Arrays:
            outputs = captured({key: torch.from_numpy(array).to(device) for key, array in inputs.items()})
            return {key: tensor.cpu().numpy() for key, tensor in outputs.items()}

        return on_cpu if device.type == "cpu" else on_device


class GradientStep:
    """One optimiser step down the mean of a per-sample loss."""

    def __init__(
        self, engine: Engine, loss: Function, optimizer: torch.optim.Optimizer, max_grad_norm: float | None
    ) -> None:
        self.engine, self.loss, self.optimizer, self.max_grad_norm = engine, loss, optimizer, max_grad_norm
        self.parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        self.metric_names: list[str] = []
        self.gradients = engine.captured(self._gradients, "update")

    def __call__(self, batch: Tensors) -> Tensor:
        """Takes the step, and returns the batch means that `metric_names` names."""
        metrics, *gradients = self.gradients(batch).values()
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        self.optimizer.step()
        return metrics

    def _gradients(self, batch: TensorDict) -> Tensors:
        with self.engine.autocast():
            means = {str(name): values.mean() for name, values in self.loss(batch).items()}
        gradients = list(torch.autograd.grad(means[LOSS], self.parameters, materialize_grads=True))
        if self.max_grad_norm:
            means["grad_norm"] = torch.stack(torch._foreach_norm(gradients)).norm()
            scale = (self.max_grad_norm / (means["grad_norm"] + 1e-6)).clamp(max=1)
            gradients = list(torch._foreach_mul(gradients, scale))
        self.metric_names = list(means)
        outputs: Tensors = {METRICS: torch.stack([mean.detach() for mean in means.values()])}
        for index, (gradient, parameter) in enumerate(zip(gradients, self.parameters, strict=True)):
            # Fused optimisers walk both through memory in step, and do not check.
            matches = gradient.stride() == parameter.stride()
            outputs[str(index)] = gradient if matches else torch.empty_like(parameter).copy_(gradient)
        return outputs


def unstack(stack: TensorDict, device: torch.device) -> Iterator[Tensors]:
    """The minibatches of a stack, on `device`."""
    keys, tensors = zip(*stack.items(include_nested=True, leaves_only=True), strict=True)
    for minibatch in zip(*(tensor.to(device).unbind() for tensor in tensors), strict=True):
        yield dict(zip(keys, minibatch, strict=True))
