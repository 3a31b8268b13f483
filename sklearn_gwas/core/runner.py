"""Run work over blocks: joblib, BLAS threads, progress and random streams."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import batched
from numbers import Integral
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before its threads are counted)
from joblib import Parallel, delayed, effective_n_jobs
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from sklearn_gwas.core.checks import check_count
from sklearn_gwas.core.errors import InputError

Seed = int | np.random.Generator | np.random.RandomState | None

_SECONDS_BEFORE_PROGRESS = 2.0
# Tasks go out in batches, which spreads joblib's costs, while each worker still gets so many.
_LARGEST_BATCH, _FEWEST_BATCHES = 8, 40
# Threads queue for the GIL, the more so the more there are; processes take two seconds to start.
_VARIANTS_TIMES_WORKERS_FOR_PROCESSES = 2_000_000
_progress: ContextVar[bool | None] = ContextVar("progress", default=None)


@contextmanager
def show_progress(enabled: bool = True) -> Iterator[None]:
    """Turn progress bars on or off. By default long work shows one on a terminal only."""
    token = _progress.set(enabled)
    try:
        yield
    finally:
        _progress.reset(token)


def check_jobs(n_jobs: Any) -> int | None:
    """Return a number of cores as joblib counts them, or refuse it."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of cores, or -1 for all; got {n_jobs!r}.")
    return None if n_jobs is None else int(n_jobs)


def run_blocks[Task, Result](
    work: Callable[[Task], Result],
    tasks: Iterable[Task],
    *,
    n_jobs: int | None = None,
    description: str = "",
    total: int | None = None,
    variants_on_disk: int = 0,
) -> Iterator[Result]:
    """Yield ``work(task)`` for each task, in order. Only a few tasks are made ahead of time.

    Threads do the work, or processes if the tasks cover enough ``variants_on_disk`` to repay their
    start. ``joblib.parallel_config`` can name another backend. So ``work`` and the tasks must
    pickle. BLAS runs on one thread, which makes results independent of ``n_jobs``.
    """
    check_jobs(n_jobs)
    if total is None and hasattr(tasks, "__len__"):
        total = tasks.__len__()
    enabled = _progress.get()
    workers = effective_n_jobs(n_jobs)
    size = min((total or 0) // (_FEWEST_BATCHES * workers), _LARGEST_BATCH) or 1
    is_large = variants_on_disk * workers >= _VARIANTS_TIMES_WORKERS_FOR_PROCESSES
    with one_blas_thread:
        results = Parallel(
            n_jobs, prefer="processes" if is_large else "threads", return_as="generator"
        )(delayed(_run_batch)(work, batch) for batch in batched(tasks, size, strict=False))
        yield from tqdm(
            (result for batch in results for result in batch),
            desc=description,
            total=total,
            delay=_SECONDS_BEFORE_PROGRESS,
            disable=None if enabled is None else not enabled,
            leave=False,
        )


def _run_batch[Task, Result](work: Callable[[Task], Result], batch: Iterable[Task]) -> list[Result]:
    _reuse_freed_memory()
    with one_blas_thread:
        return [work(task) for task in batch]


@cache
def _reuse_freed_memory() -> None:
    """Once glibc has freed this much at once, it stops giving each block's matrices fresh pages."""
    np.empty(30 * 2**20, np.uint8)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


class _OneBlasThread:
    """A limit that threads can enter at once: the last to leave restores the user's setting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limit = _thread_pools().limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


def resolve_seed(random_state: Seed) -> int:
    """Turn any ``random_state`` into the integer from which all streams of one fit derive."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**63))
    return check_count(random_state, "random_state", low=0)


def random_stream(seed: int, *key: int) -> np.random.Generator:
    """The independent stream that ``key`` (a block, a draw, a purpose) has under ``seed``."""
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))
