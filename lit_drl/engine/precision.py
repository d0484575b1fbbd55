"""Which number format the hidden layers compute in."""

import logging

import torch

from lit_drl.errors import UsageError

log = logging.getLogger(__name__)


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def check_precision(precision: str) -> None:
    if precision not in ("32-true", "bf16-mixed", "16-mixed"):
        raise UsageError(f"The precision '{precision}' is not supported. Use 32-true, bf16-mixed or 16-mixed.")


def compute_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The dtype for Lightning's `precision`. Emulated bf16 is many times slower than fp32, so it is avoided."""
    if precision == "32-true":
        return torch.float32
    if precision == "16-mixed":  # on a CPU, Lightning has turned it into bf16-mixed
        return torch.float16
    if has_fast_bf16(device):
        return torch.bfloat16
    log.warning(f"This {device.type.upper()} has no bf16 instructions, so the run computes in fp32.")
    return torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    # The cache would hold on to casts of weights that the optimiser has since changed.
    lower = dtype != torch.float32
    return torch.autocast(device.type, dtype if lower else None, enabled=lower, cache_enabled=False)
