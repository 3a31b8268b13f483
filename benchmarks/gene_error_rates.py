"""Type I error of the gene tests down to 1e-5, by importance sampling.

The gene's z-scores come from a mixture of normal distributions, each stretched along the directions
that one test looks at. The flanks are drawn given them. Weighting each draw by its likelihood ratio
makes the rates unbiased whatever the mixture.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp

from sklearn_gwas.genes.background import Background
from sklearn_gwas.genes.statistics import TESTS, fourier_components, principal_components
from sklearn_gwas.genes.tails import cauchy_combination

LEVELS = np.array([1e-2, 1e-3, 1e-4, 1e-5])
NAMES = [*TESTS, "acat_o"]


def log_p_values(region):
    gene = region.tested(region.gene)
    values = [test(gene) for test in TESTS.values()]
    return [*values, cauchy_combination(np.array(values))]


def stretch(directions, divergence):
    """The axes and variances that tilt N(0, I) by ‖directionsᵀx‖² to this divergence."""
    axes, lengths, _ = np.linalg.svd(directions, full_matrices=False)
    shares = (lengths / lengths[0]) ** 2

    def excess(tilt):
        variances = 1 / (1 - tilt * shares)
        return (variances - 1 - np.log(variances)).sum() / 2 - divergence

    return axes, 1 / (1 - brentq(excess, 0, 1 - 1e-9) * shares)


def mixture(gene, root):
    """The stretches of white noise x, where the oriented z is ``root @ x``, and their chances."""
    forms = [gene.weights[:, None], np.diag(gene.weights), principal_components(gene)]
    forms += [] if (smooth := fourier_components(gene)) is None else [smooth]
    parts = [(root.T[:, :0], np.empty(0))]
    parts += [stretch(root.T @ form, divergence) for form in forms for divergence in (4, 10)]
    chances = [1.0] + [0.3, 0.7] * len(forms)
    parts += [(row[:, None] / np.linalg.norm(row), np.array([25.0])) for row in root]
    chances += [1 / len(root)] * len(root)
    return parts, np.array(chances) / np.sum(chances)


def weighted_noise(parts, chances, n_draws, rng):
    noise = rng.standard_normal((n_draws, len(parts[0][0])))
    for x, part in zip(noise, rng.choice(len(parts), n_draws, p=chances), strict=True):
        axes, variances = parts[part]
        x += axes @ ((np.sqrt(variances) - 1) * (x @ axes))
    densities = [((noise @ axes) ** 2 @ (1 - 1 / v) - np.log(v).sum()) / 2 for axes, v in parts]
    return noise, np.exp(-logsumexp(densities, axis=0, b=chances[:, None]))


def rejection_rates(window, n_genomes, tau, step, n_draws, rng):
    """One gene's rates, by test and level, under a background of variance ``tau``."""
    region = window.region(n_genomes, rng)
    rows = region.gene
    cross = window.ld[rows][:, window.flanks]
    covariance = window.ld[rows] + tau * cross @ window.ld[window.flanks]  # with all variants
    values, vectors = np.linalg.eigh(covariance[:, rows])
    kept = values > 1e-6
    root, whiten = (vectors[:, kept] * values[kept] ** power for power in (0.5, -0.5))
    gene = replace(region, z=region.z + 1)
    gene = (gene if step is None else Background(tau, region.n)(gene)).tested(rows)
    noise, weights = weighted_noise(*mixture(gene, gene.z[:, None] * root), n_draws, rng)
    log_p = []
    for x in noise:
        z = np.zeros(len(region.z))
        if step is not None:
            z[window.flanks] = rng.normal(0, np.sqrt(tau), len(window.flanks))
            z = window.population.z_scores(z, rng)
        z += (whiten @ (x - z[rows] @ whiten)) @ covariance
        run = replace(region, z=z, shared={})
        log_p.append(log_p_values(run if step is None else step.learner()(run)(run)))
    log_p = np.array(log_p)[:, :, None]
    rates = np.tensordot(weights, log_p <= np.log(LEVELS), 1) / n_draws
    return np.where(np.isnan(log_p).mean(axis=0) > 0.5, np.nan, rates)
