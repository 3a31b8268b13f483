"""Compare importance models on traits whose causal variants are known."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import Bunch

from sklearn_gwas import metrics
from sklearn_gwas.core.arrays import Floats
from sklearn_gwas.core.checks import check_count, check_number
from sklearn_gwas.core.errors import InputError
from sklearn_gwas.core.linalg import cholesky
from sklearn_gwas.core.runner import Seed, random_stream, resolve_seed, run_blocks
from sklearn_gwas.data.arrays import Annotations
from sklearn_gwas.data.matching import match_variants
from sklearn_gwas.data.panel import LDPanel
from sklearn_gwas.data.summary import SummaryData
from sklearn_gwas.data.working import ROUNDING, PanelBlock
from sklearn_gwas.datasets.studies import draw_effects
from sklearn_gwas.knockoffs.filter import KnockoffFilter
from sklearn_gwas.knockoffs.sampler import GhostKnockoffSampler

_VARIANTS_PER_EFFECT = 400
_FEWEST_EFFECTS = 20
_TRAIT_STREAM, _KNOCKOFF_STREAM = range(2)


def compare_importances(
    models: Mapping[str, Any] | Iterable[Any],
    panel: LDPanel | Iterable[Bunch],
    *,
    n_traits: int = 10,
    n_causal: int | None = None,
    effect_size: float = 5.0,
    n: int = 100_000,
    annotations: Annotations = None,
    sampler: GhostKnockoffSampler | None = None,
    knockoff_filter: KnockoffFilter | None = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """The FDR, power and time of importance models, on the same traits and the same knockoffs.

    Parameters
    ----------
    models : dict or list of estimators
        Anything that can stand between sampler and filter, a ``GridSearchCV`` too.
    panel : LDPanel, or iterable of studies
        The LD from which traits are simulated. Or studies of your own, each with ``data`` and the
        mask ``causal``, as :func:`datasets.make_study` gives them; the next five are then unused.
    n_traits : int
    n_causal : int, optional
        By default one in 400 variants, and at least 20.
    effect_size : float
        The z that a causal variant has on its own is between 0.5 and 1.5 times this.
    n : int
        The sample size.
    annotations : DataFrame, optional
        For models that use them. Causal variants are drawn without regard to them.
    sampler : GhostKnockoffSampler, optional
        Its ``n_jobs`` serves all the work. Each trait gets a new seed from ``random_state``.
    knockoff_filter : KnockoffFilter, optional
    random_state : int, optional

    Returns
    -------
    DataFrame
        One row a model: the mean ``fdr`` and ``power`` with their standard errors, the mean number
        of variants ``selected``, and the median ``seconds`` of a fit. A discovery is false if its
        group holds no causal variant, and power is the share of the causal groups found.
    """
    named, seed = _named(models), resolve_seed(random_state)
    first = GhostKnockoffSampler() if sampler is None else clone(sampler)
    last = KnockoffFilter() if knockoff_filter is None else clone(knockoff_filter)
    first.check_parameters()
    last.check_parameters()
    studies = panel
    if isinstance(studies, LDPanel):
        design = check_count(n_traits, "n_traits"), n_causal, effect_size, check_number(n, "n")
        studies = _simulate(studies, *design, annotations, seed, first.n_jobs)
    runs = []
    for trait, study in enumerate(_checked(studies)):
        first.set_params(random_state=random_stream(seed, _KNOCKOFF_STREAM, trait))
        knockoffs = first.fit_transform(study.data)
        groups = first.groups_  # this constructs the knockoffs, which is no model's time
        for name, model in named.items():
            start = time.perf_counter()
            importances = clone(model).fit(knockoffs, None).transform(knockoffs)
            seconds = time.perf_counter() - start
            selected = last.fit(importances).get_support()
            truth = selected, study.causal, groups
            false = metrics.false_discovery_proportion(*truth, by_group=last.level == "group")
            runs.append((name, false, metrics.power(*truth), selected.sum(), seconds))
    if not runs:
        raise InputError("There is no study to compare the models on.")
    table = pd.DataFrame(runs, columns=["model", "fdr", "power", "selected", "seconds"])
    return table.groupby("model", sort=False).agg(
        fdr=("fdr", "mean"),
        fdr_se=("fdr", "sem"),
        power=("power", "mean"),
        power_se=("power", "sem"),
        selected=("selected", "mean"),
        seconds=("seconds", "median"),
    )


def _named(models: Any) -> dict[str, Any]:
    if not isinstance(models, Mapping):
        listed = list(models) if isinstance(models, Iterable) else [models]
        models = {" ".join(repr(model).split()): model for model in listed}
        if len(models) < len(listed):
            raise InputError("Two models print alike. Name them: {'first': ..., 'second': ...}.")
    if not models or not all(hasattr(model, "transform") for model in models.values()):
        raise InputError(
            "models must be importance models, such as SummaryLassoBASIL(), "
            "FunctionImportance(function) or RegressorImportance(regressor)."
        )
    return dict(models)


def _checked(studies: Any) -> Iterator[Bunch]:
    several = isinstance(studies, Iterable) and not isinstance(studies, Bunch)
    for study in studies if several else [studies]:
        if not hasattr(study, "causal"):
            raise InputError(
                "panel must be an LDPanel, such as data.panel, or studies with data and causal."
            )
        yield study


def _simulate(
    panel: LDPanel,
    n_traits: int,
    n_causal: int | None,
    effect_size: float,
    n: float,
    annotations: Annotations,
    seed: int,
    n_jobs: int | None,
) -> Iterator[Bunch]:
    """Traits with z ~ N(Σb, Σ), where Σ is the panel's LD less its sampling noise."""
    size = len(panel.variants)
    table = panel.variants.assign(z=random_stream(seed).standard_normal(size), n=n)
    genomes = None if panel.in_sample else panel.n_samples
    # Were a causal variant dropped in matching, its group would count as a false discovery.
    kept = match_variants(table, panel.variants, n_reference=genomes).variants["panel_index"]
    if n_causal is None:
        n_causal = min(max(_FEWEST_EFFECTS, size // _VARIANTS_PER_EFFECT), len(kept))
    blocks = [PanelBlock.of(panel, index, genomes) for index in range(len(panel.blocks))]
    for trait in range(n_traits):
        rng, effects = random_stream(seed, _TRAIT_STREAM, trait), np.zeros(size)
        effects[kept] = draw_effects(len(kept), n_causal, effect_size, rng)
        parts = (np.split(x, panel.edges[1:-1]) for x in (effects, rng.standard_normal(size)))
        tasks = list(zip(blocks, *parts, strict=True))
        z = np.concatenate(list(run_blocks(_z_scores, tasks, n_jobs=n_jobs, description="Traits")))
        data = SummaryData(table.assign(z=z), panel, annotations=annotations, n_jobs=n_jobs)
        yield Bunch(data=data, causal=effects[data.variants["panel_index"]] != 0)


def _z_scores(task: tuple[PanelBlock, Floats, Floats]) -> Floats:
    block, effects, noise = task
    ld = block.regularised_ld(ROUNDING)
    return ld @ effects + noise @ cholesky(ld)
