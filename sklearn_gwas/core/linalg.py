"""Factorisations of positive definite matrices, for row-major arrays of either precision.

SciPy's Python wrappers hold the GIL, which would keep threads from sharing the blocks. So its
LAPACK and BLAS are called through their C entry points. A row-major upper triangle is the lower one
to them.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.jit import kernel


@cache
def _routine(library: str, name: str, n_arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


@cache
def _number(value: int) -> Any:
    return ctypes.byref(ctypes.c_int(value))


def _address(argument: Any) -> Any:
    if isinstance(argument, int):
        return _number(argument)
    if isinstance(argument, bytes):
        return argument
    if argument.flags.writeable and argument.size:  # ten times faster than the general way
        return ctypes.byref(ctypes.c_char.from_buffer(argument))
    return argument.ctypes.data


def _call(library: str, name: str, dtype: np.dtype, *arguments: Any) -> None:
    """Fortran takes every argument by its address."""
    precision = {"f": "s", "d": "d"}[dtype.char]
    _routine(library, precision + name, len(arguments))(*map(_address, arguments))


def _in_place(name: str, matrix: Floats, *options: bytes) -> Floats:
    size, status = len(matrix), np.zeros(1, np.intc)
    if matrix.shape != (size, size):
        raise ValueError(f"The matrix must be square; got shape {matrix.shape}.")
    _call("lapack", name, matrix.dtype, b"L", *options, size, matrix, max(size, 1), status)
    if status[0]:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return matrix


def _triangular(name: str, upper: Floats, rows: Floats, transposed: bool = False) -> Floats:
    upper, out = np.ascontiguousarray(upper), np.array(rows, upper.dtype, order="C")
    size, one = len(upper), np.ones(1, upper.dtype)
    if upper.shape != (size, size) or out.shape[-1] != size:
        raise ValueError(f"Shapes {out.shape} and {upper.shape} do not match.")
    if out.size:
        options = b"L", b"L", b"T" if transposed else b"N", b"N"
        shape = size, out.size // size
        _call("blas", name, upper.dtype, *options, *shape, one, upper, size, out, size)
    return out


@kernel
def _clear_lower(matrix: Floats) -> None:
    for i in range(len(matrix)):
        for j in range(i):
            matrix[i, j] = 0


def cholesky(matrix: Floats, shift: float = 0.0) -> Floats:
    """Upper triangular ``U`` with ``U.T @ U == matrix + shift * I``, or ``LinAlgError``."""
    work = np.array(matrix, np.result_type(matrix, np.float32), order="C")
    if shift:
        work.flat[:: len(work) + 1] += shift
    _clear_lower(_in_place("potrf", work))
    return work


def is_positive_definite(matrix: Floats, shift: float = 0.0) -> bool:
    """Whether every eigenvalue exceeds ``-shift``."""
    try:
        cholesky(matrix, shift)
    except np.linalg.LinAlgError:
        return False
    return True


def inverse_root(matrix: Floats) -> Floats:
    """Upper triangular ``R`` with ``R @ R.T`` the inverse of a positive definite matrix."""
    return _in_place("trtri", cholesky(matrix), b"N")


def inverse(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix."""
    root = inverse_root(matrix)
    return root @ root.T


def whiten(upper: Floats, rows: Floats) -> Floats:
    """``rows @ inv(upper)``: rows of covariance ``upper.T @ upper`` become independent."""
    return _triangular("trsm", upper, rows)


def colour(upper: Floats, rows: Floats) -> Floats:
    """``rows @ upper``, at half the cost of a full product."""
    return _triangular("trmm", upper, rows)


def solve(upper: Floats, rows: Floats) -> Floats:
    """``rows @ inv(upper.T @ upper)``."""
    return _triangular("trsm", upper, whiten(upper, rows), transposed=True)


def rearranged(matrix: Floats, order: Indices) -> Floats:
    """The rows and columns in ``order``."""
    return matrix.take(order, axis=0).take(order, axis=1)
