"""The Gram update on a GPU's int8 tensor cores, which are exact whatever PyTorch's flags say.

Each column of a block is quantised to step · (254 · high + low), where the digits high and low are
within ± 127. Four products of digits then give the Gram matrix of the quantised block. That adds a
variance of 8e-11 times a column's largest square, far below the smallest penalty float32 allows.

TF32 and half precision would not do, because their tensor cores truncate long sums.
"""

from functools import cache
from typing import Any

import torch

BASE = 254
MAX_CODE = BASE * 127
STRIP = 1024
# On some GPUs, cuBLAS takes int8 matrices only in whole tiles, and only as A Bᵀ.
TILE = 128
# With fewer nodes or rows, quantising a block costs as much as the products save.
MIN_NODES = 3000
MIN_ROWS = 2048
# With more rows, an int32 could overflow.
MAX_ROWS = 2**16


def suits(H: Any) -> bool:
    """Whether `add_quantized_gram` works for this block, and is faster than a float32 product."""
    is_large = H.shape[1] >= MIN_NODES and MIN_ROWS <= len(H) <= MAX_ROWS
    return H.dtype == torch.float32 and is_large and _has_exact_products(H.device)


@cache
def _has_exact_products(device: Any) -> bool:
    """Try PyTorch's int8 product, which is private and missing from some GPUs and builds."""
    digits = torch.empty((2 * TILE, 4 * TILE), dtype=torch.int8, device=device)
    counts = torch.ones(digits.shape, dtype=torch.int64, device=device).flatten().cumsum(0)
    digits.copy_((counts * counts % 255 - 127).reshape(digits.shape))
    try:
        product = torch._int_mm(digits[TILE:], digits.T)
    except (AttributeError, RuntimeError):
        return False
    return bool((product == digits[TILE:].double() @ digits.double().T).all())


def add_quantized_gram(gram: Any, H: Any) -> None:
    """Quantise H in place, and then gram += HᵀH."""
    smallest, greatest = H.aminmax(dim=0)
    step = (greatest.maximum(-smallest) / MAX_CODE).clamp_(min=1e-30)
    codes = H.div_(step).round_()
    leading = (codes / BASE).round_()
    high, low = _by_column(leading), _by_column(leading.mul_(-BASE).add_(codes))
    del leading
    H.mul_(step)
    for start in range(0, len(gram), STRIP):
        strip, lower = slice(start, start + STRIP), slice(start + STRIP)
        mixed = torch._int_mm(high[strip], low[lower].T)
        mixed += torch._int_mm(low[strip], high[lower].T)
        total = torch._int_mm(low[strip], low[lower].T).float().add_(mixed, alpha=BASE)
        total.add_(torch._int_mm(high[strip], high[lower].T), alpha=BASE**2)
        part = gram[strip, lower]
        part.addcmul_(total[: len(part), : part.shape[1]].mul_(step[strip, None]), step[lower])


def _by_column(digits: Any) -> Any:
    """The transpose as int8, padded with zeros to whole tiles."""
    n_rows, width = digits.shape
    shape = width + -width % TILE, n_rows + -n_rows % TILE
    padded = torch.zeros(shape, dtype=torch.int8, device=digits.device)
    padded[:width, :n_rows] = digits.to(torch.int8).T
    return padded
