"""Applying gradients with a torch optimiser."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


class Stepper:
    """Divides gradients by `divisor`, which clips them, and takes the optimiser's step."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self.optimizer = optimizer
        self.parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]

    def __call__(self, gradients: Sequence[Tensor], divisor: Tensor | None) -> None:
        if divisor is not None:
            torch._foreach_div_(list(gradients), divisor)
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        self._step()

    def _step(self) -> None:
        self.optimizer.step()


class ScaledStepper(Stepper):
    """For fp16: the scaler takes its factor out of the gradients, and skips a step whose gradients overflowed."""

    def __init__(self, optimizer: torch.optim.Optimizer, scaler: torch.amp.GradScaler) -> None:
        super().__init__(optimizer)
        self.scaler = scaler

    def _step(self) -> None:
        self.scaler.step(self.optimizer)
        self.scaler.update()


class AdamStepper(Stepper):
    """Calls Adam's fused kernel itself: on a small network, the Python around it takes longer than it does."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        super().__init__(optimizer)
        self._state: dict | None = None

    def __call__(self, gradients: Sequence[Tensor], divisor: Tensor | None) -> None:
        if self._state is not self.optimizer.state:  # the first step, or a checkpoint was loaded
            self._bind()
        (group,) = self.optimizer.param_groups
        self._steps.add_(1)
        self._kernel(
            self._weights,
            gradients,
            *self._moments,
            lr=group["lr"],
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            weight_decay=group["weight_decay"],
            eps=group["eps"],
            amsgrad=False,
            maximize=group["maximize"],
            grad_scale=divisor,
        )

    def _bind(self) -> None:
        self._state = self.optimizer.state
        states = [self._state[parameter] for parameter in self.parameters]
        for state, parameter in zip(states, self.parameters, strict=True):
            if not state:
                moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
                state.update(moments, step=torch.zeros((), device=parameter.device))
        self._steps = torch.stack([state["step"] for state in states])
        for state, step in zip(states, self._steps, strict=True):
            state["step"] = step  # views of one tensor, which one call advances
        self._weights = [parameter.detach() for parameter in self.parameters]
        first, second, steps = ([state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "step"))
        self._moments: tuple[list[Tensor], ...] = first, second, [], steps
        decoupled = self.optimizer.defaults["decoupled_weight_decay"]
        self._kernel: Any = torch._fused_adamw_ if decoupled else torch._fused_adam_


def stepper_for(optimizer: torch.optim.Optimizer, scaler: torch.amp.GradScaler | None = None) -> Stepper:
    if scaler:
        return ScaledStepper(optimizer, scaler)
    settings = optimizer.defaults
    fused_adam = type(optimizer) in (torch.optim.Adam, torch.optim.AdamW) and settings["fused"]
    return (AdamStepper if fused_adam and not settings["amsgrad"] else Stepper)(optimizer)
