"""Standard normal noise, several times faster than NumPy's: knockoffs need 50 million a trait."""

import math

import numpy as np
from scipy.special import ndtri

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.jit import kernel

_CELL_BITS, _TAIL_CELLS = 12, 16
_N_CELLS = 2**_CELL_BITS
_QUANTILES = ndtri(np.arange(_N_CELLS + 1) / _N_CELLS).clip(-9, 9).astype(np.float32)


def standard_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """The normal quantiles of 32 random bits each, in single precision and within 2e-4.

    The centre is interpolated in a table, and the tails are computed.
    """
    size = math.prod(shape)
    bits = rng.bit_generator.random_raw((size + 1) // 2).view(np.uint32)[:size]
    values, tails = np.empty(size, np.float32), np.empty(size + 1, np.int32)
    tails = tails[: _interpolate(bits, _QUANTILES, values, tails)]
    values[tails] = ndtri((bits[tails] + 0.5) / 2**32)
    return values.reshape(shape)


@kernel
def _interpolate(bits: Indices, quantiles: Floats, values: Floats, tails: Indices) -> int:
    shift = np.uint32(32 - _CELL_BITS)
    mask, step = np.uint32(2 ** (32 - _CELL_BITS) - 1), np.float32(2.0 ** (_CELL_BITS - 32))
    n_tails = 0
    for i in range(len(bits)):
        cell = bits[i] >> shift
        low, high = quantiles[cell], quantiles[cell + np.uint32(1)]
        values[i] = low + (high - low) * step * np.float32(np.int32(bits[i] & mask))
        if cell < _TAIL_CELLS or cell >= _N_CELLS - _TAIL_CELLS:
            tails[n_tails] = i
            n_tails += 1
    return n_tails
