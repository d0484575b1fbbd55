"""Keeps freed tensors' memory in the process."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and each update then faults its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * 2**20)  # the most that it accepts
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
