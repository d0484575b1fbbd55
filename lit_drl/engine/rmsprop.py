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
        self,
        params: Iterable[Tensor],
        lr: float,
        decay: float = 0.99,
        eps: float = 1e-5,
        centered: bool = False,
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
            self._descend(parameters, gradients, scales, group["lr"])
        return loss

    def _descend(self, parameters: list[Tensor], gradients: list[Tensor], scales: Any, lr: float) -> None:
        torch._foreach_addcdiv_(parameters, gradients, scales, -lr)


class SharedRMSProp(RMSProp):
    """Applies this process's gradients to weights and statistics that other processes use too, without locks.

    The parameters are this process's own copy. After each step they equal the shared weights.
    """

    def share(self, shared: list[dict[str, Tensor]] | None = None) -> list[dict[str, Tensor]]:
        """Joins the `shared` tensors of another process, or else moves its own to shared memory."""
        (parameters,) = (group["params"] for group in self.param_groups)
        if shared is None:
            own = [self.state[parameter] | {"weight": parameter.detach()} for parameter in parameters]
            shared = [{name: tensor.clone().share_memory_() for name, tensor in each.items()} for each in own]
        self._weights = [each["weight"] for each in shared]
        for parameter, each in zip(parameters, shared, strict=True):
            self.state[parameter] = {name: tensor for name, tensor in each.items() if name != "weight"}
            parameter.detach().copy_(each["weight"])
        return shared

    def _descend(self, parameters: list[Tensor], gradients: list[Tensor], scales: Any, lr: float) -> None:
        super()._descend(self._weights, gradients, scales, lr)
        torch._foreach_copy_(parameters, self._weights)
