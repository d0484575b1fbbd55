"""RMSProp as DeepMind's papers define it."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from lit_drl.errors import in_range, positive


class RMSProp(torch.optim.Optimizer):
    """θ ← θ - lr · g / √(E[g²] - E[g]² + eps), with the E[g]² only if `centered`.

    torch's RMSprop adds eps outside the root, which is another algorithm at these papers' eps.
    """

    def __init__(
        self, params: Iterable[Tensor], lr: float, decay: float = 0.99, eps: float = 1e-5, centered: bool = False
    ) -> None:
        decay, eps = in_range("decay", decay, 0, 1), positive("eps", eps)
        super().__init__(params, {"lr": lr, "decay": decay, "eps": eps, "centered": centered})
        for group in self.param_groups:
            for parameter in group["params"]:
                moments = ("square", "mean") if group["centered"] else ("square",)
                self.state[parameter] = {name: torch.zeros_like(parameter) for name in moments}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        loss = closure and torch.enable_grad()(closure)()
        for group in self.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            gradients = [parameter.grad for parameter in parameters]
            squares = [self.state[parameter]["square"] for parameter in parameters]
            torch._foreach_mul_(squares, group["decay"])
            torch._foreach_addcmul_(squares, gradients, gradients, 1 - group["decay"])
            scales = torch._foreach_add(squares, group["eps"])
            if group["centered"]:
                means = [self.state[parameter]["mean"] for parameter in parameters]
                torch._foreach_lerp_(means, gradients, 1 - group["decay"])
                torch._foreach_addcmul_(scales, means, means, -1)
            torch._foreach_sqrt_(scales)
            torch._foreach_addcdiv_(parameters, gradients, scales, -group["lr"])
        return loss
