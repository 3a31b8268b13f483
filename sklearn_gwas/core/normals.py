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


def balanced(noise: Floats, n_draws: int) -> Floats:
    """``n_draws`` of standard normal noise that add up to 0, from one fewer that are independent.

    The first is ``noise[0]``, however many there are. A single draw is left as it is.
    """
    if n_draws == 1:
        return noise
    out = np.zeros((n_draws, *noise.shape[1:]), np.float32)
    _spread_out(noise.reshape(n_draws - 1, -1), out.reshape(n_draws, -1))
    return out


@kernel
def _spread_out(noise: Floats, out: Floats) -> None:
    """Helmert's contrasts: what one draw gets, all later ones give up in equal parts."""
    n = len(out)
    for draw in range(n - 1):
        later = n - draw - 1
        own = np.float32(np.sqrt(n / (n - 1) * later / (later + 1)))
        given_up = own / np.float32(later)
        for i in range(out.shape[1]):
            out[draw + 1, i] = out[draw, i] - given_up * noise[draw, i]
            out[draw, i] += own * noise[draw, i]
