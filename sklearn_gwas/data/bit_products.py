"""Sums of products of hard calls, counted 64 people at a time.

A call less 1 is -1, 0 or 1: one bit says that it is not 0, and one that it is negative. The sum of
two variants' products is then the number of people in whom neither is 0, less twice the number of
those in whom the signs differ.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.jit import kernel

_WORDS_A_STEP = 4
# A tile of so many variants and words stays in the processor's cache.
_TILE_VARIANTS, _TILE_WORDS = 256, 32
_LANES = 32  # rows are padded to a multiple of this, so that no loop ends in a slow remainder
_index = np.uint64  # an unsigned index skips the test for a negative one


def _count_ones_code(typing: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, words: builder.ctpop(words[0])


_count_ones: Any = intrinsic(_count_ones_code)


@kernel
def _pack_word(calls: Floats, count: int) -> tuple[Any, Any, Any]:
    two = zero = missing = np.uint64(0)
    for k in range(count):
        two |= np.uint64(calls[k] == 2) << np.uint64(k)
        zero |= np.uint64(calls[k] == 0) << np.uint64(k)
        missing |= np.uint64(calls[k] != calls[k]) << np.uint64(k)
    return two | zero, zero, missing


@kernel
def _pack(dosages: Floats, first: int, bits: Indices) -> None:
    n = dosages.shape[1]
    for j in range(len(dosages)):
        for start in range(0, n, 64):
            calls, word = dosages[j, start:], start // 64
            planes = _pack_word(calls, 64) if len(calls) >= 64 else _pack_word(calls, len(calls))
            for plane in range(3):
                bits[plane, word, first + j] = planes[plane]


@kernel
def _add_products(
    rows: Indices, columns: Indices, row_factors: Floats, column_factors: Floats, out: Floats
) -> None:
    p, words = len(out), rows.shape[1]
    sums = np.empty(_TILE_VARIANTS, np.int64)
    for left in range(0, p, _TILE_VARIANTS):
        for first in range(0, words, _TILE_WORDS):
            for j in range(left, p):
                width = min(_TILE_VARIANTS, (j - left) // _LANES * _LANES + _LANES)
                sums[:width] = 0
                for step in range(first, min(first + _TILE_WORDS, words), _WORDS_A_STEP):
                    for k in range(width):
                        total, a, b = np.int64(0), _index(j), _index(left + k)
                        for offset in range(_WORDS_A_STEP):
                            word = _index(step + offset)
                            both = rows[0, word, a] & columns[0, word, b]
                            opposed = both & (rows[1, word, a] ^ columns[1, word, b])
                            total += np.int64(_count_ones(both) - _count_ones(opposed) * _index(2))
                        sums[k] += total
                target, factors, factor = out[j, left:], column_factors[left:], row_factors[j]
                for k in range(min(width, p - left)):
                    target[k] += factor * factors[k] * sums[k]


def call_products(parts: Iterable[Floats], n_people: int, fill: Floats, dtype: DTypeLike) -> Floats:
    """The lower triangle of ``X @ X.T``, where X is the calls less 1, one row a variant.

    ``parts`` are runs of rows with calls 0, 1, 2 or NaN. X is ``fill`` where a call is missing.
    """
    p, words = len(fill), -(-n_people // (64 * _WORDS_A_STEP)) * _WORDS_A_STEP
    bits, first = np.zeros((4, words, p + -p % _LANES), np.uint64), 0
    for dosages in parts:
        _pack(dosages, first, bits)
        first += len(dosages)
    # X is the sum of the known calls and, times the fill, the missing ones, whose signs are 0.
    terms = [(bits[:2], np.ones(p))] + [(bits[2:], np.array(fill))] * bool(bits[2].any())
    products = np.zeros((p, p), dtype)
    for rows, row_factors in terms:
        for columns, column_factors in terms:
            _add_products(rows, columns, row_factors, column_factors, products)
    return products
