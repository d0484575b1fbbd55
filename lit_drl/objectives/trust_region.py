"""The natural-gradient step of TRPO (Schulman et al., 2015, appendix C)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from lit_drl.ranks import ALONE, Ranks

BACKTRACKS, SHRINK = 10, 0.8


def conjugate_gradient(product: Callable[[Tensor], Tensor], target: Tensor, iterations: int) -> Tensor:
    """The x for which product(x) ≈ target, where `product` multiplies by a positive definite matrix."""
    solution, residual, direction = torch.zeros_like(target), target, target
    error = first_error = residual @ residual
    for _ in range(iterations):
        if error <= 1e-10 * first_error:
            break
        bent = product(direction)
        length = error / (direction @ bent)
        solution, residual = solution + length * direction, residual - length * bent
        error, previous_error = residual @ residual, error
        direction = residual + error / previous_error * direction
    return solution


def trust_region_step(
    parameters: Sequence[Tensor],
    measure: Callable[[], tuple[Tensor, Tensor]],
    max_kl: float,
    iterations: int,
    damping: float,
    ranks: Ranks = ALONE,
) -> dict[str, float]:
    """Raises an objective as far as a bound on the KL divergence allows, or else changes nothing.

    `measure` gives the objective and the divergence from the starting point, at the current parameters.
    Both count as their means over `ranks`.
    """

    def gradient(value: Tensor, create_graph: bool = False) -> Tensor:
        parts = torch.autograd.grad(
            value, parameters, retain_graph=True, create_graph=create_graph, materialize_grads=True
        )
        return torch.cat([part.reshape(-1) for part in parts])

    def fisher_product(vector: Tensor) -> Tensor:
        return ranks.mean(gradient(kl_gradient @ vector)) + damping * vector

    def move_to(point: Tensor) -> None:
        for parameter, part in zip(parameters, point.split([p.numel() for p in parameters]), strict=True):
            parameter.copy_(part.view_as(parameter))

    objective, kl = measure()
    kl_gradient = gradient(kl, create_graph=True)
    direction = conjugate_gradient(fisher_product, ranks.mean(gradient(objective)), iterations)
    curvature = direction @ fisher_product(direction)
    with torch.no_grad():
        objective = ranks.mean(objective.clone())
        start = torch.cat([parameter.reshape(-1) for parameter in parameters])
        for attempt in range(BACKTRACKS if curvature > 0 else 0):
            move_to(start + SHRINK**attempt * (2 * max_kl / curvature).sqrt() * direction)
            reached, kl = ranks.mean(torch.stack(measure()))
            if reached > objective and kl <= max_kl:
                return {
                    "improvement": float(reached - objective),
                    "kl": float(kl),
                    "step_share": SHRINK**attempt,
                }
        move_to(start)
    return {"improvement": float(0 * (objective + curvature)), "kl": 0.0, "step_share": 0.0}  # keeps a NaN
