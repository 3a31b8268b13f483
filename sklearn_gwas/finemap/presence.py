"""The probability that each fitted effect is real.

SparsePro gives every window at least one effect, and every effect a whole unit of probability,
whether or not there is a signal. Here the number of real effects in a window has a geometric prior
whose mean is proportional to its number of variants, at a rate learnt from all windows.
"""

import numpy as np
from scipy.special import softmax

from sklearn_gwas.core.arrays import Floats, Indices


def effect_presence(log_bayes_factors: list[Floats], sizes: Indices) -> list[Floats]:
    """For each locus, given its effects' evidence and its number of variants."""
    evidence = np.full((len(sizes), 1 + max(map(len, log_bayes_factors))), -np.inf)
    evidence[:, 0] = 0
    ranks = []
    for row, values in zip(evidence, log_bayes_factors, strict=True):
        order = np.argsort(-values)
        row[1 : 1 + len(order)] = np.cumsum(values[order])
        ranks.append(np.argsort(order))
    counts = np.arange(evidence.shape[1])
    expected = float(len(sizes))
    for _ in range(500):
        means = (expected + 0.5) * sizes / sizes.sum()
        posterior = softmax(evidence + np.outer(np.log(means / (1 + means)), counts), axis=1)
        previous, expected = expected, (posterior @ counts).sum()
        if abs(expected - previous) < 1e-6 * (expected + 0.5):
            break
    at_least = np.minimum(np.cumsum(posterior[:, ::-1], axis=1)[:, ::-1], 1)
    return [row[1 + rank] for row, rank in zip(at_least, ranks, strict=True)]
