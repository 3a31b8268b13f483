"""Run the splits: select on one part, refit on the other, swap, and gather the sums."""

from dataclasses import dataclass

import numpy as np

from sklearn_gwas.core.arrays import Floats, Indices
from sklearn_gwas.core.runner import random_stream, run_blocks
from sklearn_gwas.correlation.kinship import Remainder, random_signs
from sklearn_gwas.correlation.refit import SUMS, PartSums, Probes, part_sums
from sklearn_gwas.correlation.selection import Fold, Selection

KINSHIP_STREAM, _TUNING_STREAM, _SPLIT_STREAM, _TRACKING_STREAM = range(4)
_PROBES_PER_PART = 6


@dataclass(frozen=True)
class SplitSums:
    """The fields of :class:`PartSums` over all splits.

    The sums gain a first axis with two entries a split. Fields with a value for each person are
    averaged, and ``coef`` and ``frequency`` are (traits, variants).
    """

    plain: Floats
    observed: Floats
    expected: Floats
    polygenic_variance: Floats
    held_out: Floats
    gradients: Floats
    coef: Floats
    frequency: Floats
    n_selected: Indices
    alpha: Floats


@dataclass(frozen=True)
class Splitter:
    """All that a split needs. Threads share it."""

    selection: Selection
    seed: int
    fraction: float = 0.5
    max_selected: float = 0.5
    cv: int = 4
    remainder: Remainder | None = None

    def run(self, n_splits: int, tune_once: bool = True, n_jobs: int | None = None) -> SplitSums:
        """Run ``n_splits`` splits, each in both directions."""
        cohort = self.selection.cohort
        n_traits, n_people = cohort.traits.shape
        alpha = np.full(n_traits, np.nan)  # NaN: tuned in each part, if at all
        if tune_once and self.selection.selector is None:
            tuned = run_blocks(self._tune, range(n_traits), n_jobs=n_jobs, description="Tuning")
            alpha = np.array(list(tuned))
        coef, frequency = np.zeros((2, n_traits, cohort.genotypes.n_variants))
        held_out, visits = np.zeros((n_traits, n_people)), np.zeros(n_people)
        gradients = np.zeros((n_people, n_traits, len(SUMS), n_traits, 3), np.float32)
        sums = []
        tasks = [(number, alpha) for number in range(2 * n_splits)]
        for part in run_blocks(self._run_part, tasks, n_jobs=n_jobs, description="Splits"):
            held_out[:, part.people] += part.held_out
            visits[part.people] += 1
            gradients[part.people] += np.moveaxis(part.gradients, -1, 0)
            for trait, variants in enumerate(part.variants):
                coef[trait, variants] += part.coef[trait]
                frequency[trait, variants] += 1
            counts = [len(variants) for variants in part.variants]
            sums.append((part.plain, part.observed, part.expected, part.polygenic_variance, counts))
        plain, observed, expected, variance, n_selected = map(np.array, zip(*sums, strict=True))
        return SplitSums(
            plain,
            observed,
            expected,
            variance,
            held_out / np.maximum(visits, 1),
            np.moveaxis(gradients, 0, -1) / len(tasks),
            coef / len(tasks),
            frequency / len(tasks),
            n_selected,
            alpha,
        )

    def _parts(self, stream: int, number: int) -> Fold:
        """The selecting and estimating people. Parts 2b and 2b + 1 mirror each other."""
        rng = random_stream(self.seed, stream, number // 2)
        return self.selection.cohort.split(self.fraction, rng, mirrored=bool(number % 2))

    def _limit(self, trait: int, estimating: Indices) -> int:
        cohort = self.selection.cohort
        freedom = len(cohort.having(trait, estimating)) - cohort.covariates.shape[1]
        return int(self.max_selected * freedom)

    def _tune(self, trait: int) -> float:
        folds = [self._parts(_TUNING_STREAM, number) for number in range(self.cv)]
        limit = int(np.mean([self._limit(trait, test) for _, test in folds]))
        return self.selection.tune(trait, folds, limit)

    def _choose(self, trait: int, number: int, alpha: float, parts: Fold) -> Indices:
        selecting, estimating = parts
        rng = random_stream(self.seed, _SPLIT_STREAM, number, 1, trait)
        limit = self._limit(trait, estimating)
        if np.isnan(alpha) and self.selection.selector is None:
            folds = self.selection.cohort.folds(selecting, self.cv, rng)
            alpha = self.selection.tune(trait, folds, limit)
        return self.selection.choose(trait, selecting, limit, alpha, rng)

    def _run_part(self, task: tuple[int, Floats]) -> PartSums:
        number, alphas = task
        cohort = self.selection.cohort
        parts = self._parts(_SPLIT_STREAM, number)
        variants = [self._choose(trait, number, alpha, parts) for trait, alpha in enumerate(alphas)]
        people = parts[1]
        tracking = random_signs(random_stream(self.seed, _TRACKING_STREAM), 2, len(cohort.groups))
        rng = random_stream(self.seed, _SPLIT_STREAM, number, 0)
        noise = random_signs(rng, _PROBES_PER_PART, len(people))
        shared = polygenic = noise[:0]
        if cohort.n_groups < len(cohort.groups):
            shared = random_signs(rng, _PROBES_PER_PART, cohort.n_groups)[:, cohort.groups[people]]
        weights = None
        if self.remainder is not None:
            weights = self.remainder.pair_weights
            rows = number * _PROBES_PER_PART + np.arange(_PROBES_PER_PART)
            polygenic = self.remainder.probes.take(rows, axis=0, mode="wrap")[:, people]
        probes = Probes(tracking[:, people], (noise, shared, polygenic))
        return part_sums(cohort, people, variants, probes, weights)
