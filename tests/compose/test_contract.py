"""What every exported estimator promises to scikit-learn."""

import copy
import inspect
import pickle
from collections.abc import Callable
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import estimator_checks, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

import sklearn_gwas as sg
from sklearn_gwas.datasets.correlated_traits import StructuredPopulation, make_correlated_traits

GENES = pd.DataFrame(
    {
        "gene": ["a", "b"],
        "chrom": "1",
        "start": [1_200_000, 3_000_000],
        "end": [1_600_000, 3_300_000],
    }
)


class Case(NamedTuple):
    """A pipeline, the place of the estimator in it, its input, and what shows its result.

    ``missing`` is the word that an error must have when the steps before it are left out.
    """

    steps: list
    at: int
    result: Callable
    takes: str = "data"
    missing: str = "SummaryData"


def absolute(z, ld, n):
    return np.abs(z)


def selection(step):
    return step.select()


def knockoff_case(at, model=None, missing="GhostKnockoffSampler"):
    sampler = sg.GhostKnockoffSampler(n_draws=2, random_state=0)
    steps = [sampler, model or sg.SummaryLassoBASIL(), sg.KnockoffFilter(0.3)]
    return Case(steps, at, selection, missing=missing)


def gene_case(at, conditioning, missing="GeneRegions"):
    steps = [sg.GeneRegions(GENES, 500_000), conditioning, sg.GeneTest("burden", alpha=0.999)]
    return Case(steps, at, selection, missing=missing)


def alone(estimator, result=selection, **options):
    return Case([estimator], 0, result, **options)


MODELS = [
    sg.SummaryLassoBASIL(),
    sg.MarginalImportance(),
    sg.SuSiEImportance(),
    sg.FunctionImportance(absolute),
    sg.RegressorImportance(Ridge(), min_z=4),
]
CONDITIONING = [sg.TauCOR(), sg.FineMapCOR(), sg.COJO(), sg.PolygenePruning()]
LISTED = [
    knockoff_case(0, missing="SummaryData"),
    *(knockoff_case(1, model) for model in MODELS),
    knockoff_case(2, missing="importance model"),
    gene_case(0, sg.TauCOR(), missing="SummaryData"),
    *(gene_case(1, step) for step in CONDITIONING),
    gene_case(2, sg.TauCOR()),
    alone(sg.CITLasso(0.3, n_draws=2, random_state=0)),
    alone(sg.SuSiE()),
    alone(sg.SparsePro()),
    alone(sg.LDScoreRegression(n_blocks=10), lambda step: pd.DataFrame([step.heritability_])),
    alone(sg.MetaAnalysis("independent"), lambda m: m.sumstats_, takes="tables", missing="table"),
    alone(sg.SplitSmoothCorrelation(3, random_state=0), takes="people", missing="genotypes"),
]
CASES = {type(case.steps[case.at]).__name__: case for case in LISTED}
EXPORTED = [
    name
    for name in sg.__all__
    if inspect.isclass(kind := getattr(sg, name))
    and issubclass(kind, BaseEstimator)
    and not inspect.isabstract(kind)
]


@pytest.fixture(scope="module")
def inputs(data, population, effects):
    tables = [population.sumstats(population.z_scores(effects, k), 50_000) for k in range(2)]
    settings = {"heritability": 0.7, "correlation": 0.8, "n_causal": (5, 20), "random_state": 0}
    founders = StructuredPopulation(60, ploidy=2, random_state=0)
    people = make_correlated_traits(400, "Ib", population=founders, **settings)
    return {
        "data": (data.take(slice(500)), None),
        "tables": (tables, None),
        "people": (people.genotypes, people.traits),
    }


class Fitted(NamedTuple):
    case: Case
    pipe: Pipeline
    X: object
    y: object
    result: pd.DataFrame

    def fresh(self):
        return [clone(step) for step in self.case.steps]

    def assert_same(self, last):
        pd.testing.assert_frame_equal(self.case.result(last), self.result)


@pytest.fixture(scope="module", params=EXPORTED)
def fitted(request, inputs):
    assert request.param in CASES, f"{request.param} is exported, so it needs a case in LISTED."
    case = CASES[request.param]
    X, y = inputs[case.takes]
    pipe = clone(make_pipeline(*case.steps)).fit(X, y)
    result = case.result(pipe[-1])
    assert len(result), "An empty result would make the comparisons vacuous."
    return Fitted(case, pipe, X, y, result)


def forbid_fit(monkeypatch, estimator):
    for method in ("fit", "fit_transform"):
        monkeypatch.setattr(type(estimator), method, lambda *_: pytest.fail("fitted"), False)


def test_scikit_learns_own_checks(fitted):
    estimator = fitted.fresh()[fitted.case.at]
    # The other checks feed arrays of their own invention, which are no input of ours.
    for check in (
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_mixin_order,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_estimator_tags_renamed,
    ):
        check(type(estimator).__name__, estimator)


def test_fit_changes_neither_input_nor_parameters(fitted):
    at = fitted.case.at
    X = fitted.pipe[:at].transform(fitted.X) if at else fitted.X
    X, estimator = pickle.loads(pickle.dumps(X)), fitted.fresh()[at]
    fields = list(getattr(X, "__dict__", []))  # a cached property may add one

    def state():
        content = [vars(X)[name] for name in fields] or X
        return joblib.hash((content, fitted.y, estimator.get_params(deep=False)))

    before = state()
    assert estimator.fit(X, fitted.y) is estimator
    assert state() == before


def test_a_clone_is_unfitted_and_has_the_parameters(fitted):
    estimator = fitted.pipe[fitted.case.at]
    check_is_fitted(estimator)
    twin = clone(estimator)
    with pytest.raises(NotFittedError):
        check_is_fitted(twin)
    for method in ("transform", "score", "select", "get_support"):
        if hasattr(twin, method):
            with pytest.raises(NotFittedError):
                getattr(twin, method)(*[fitted.X] * (method in ("transform", "score")))
    assert repr(twin.set_params(**estimator.get_params())) == repr(estimator)


def test_pickles_and_copies_keep_the_result(fitted):
    for pipe in (pickle.loads(pickle.dumps(fitted.pipe)), copy.deepcopy(fitted.pipe)):
        fitted.assert_same(pipe[-1])
    fitted.assert_same(pipe.fit(pickle.loads(pickle.dumps(fitted.X)), fitted.y)[-1])


def test_nested_and_sliced_pipelines(fitted):
    *head, last = fitted.fresh()
    pipe = make_pipeline(make_pipeline("passthrough", *head), make_pipeline(last))
    fitted.assert_same(pipe.fit(fitted.X, fitted.y)[-1][-1])
    if head:
        fitted.assert_same(clone(last).fit(fitted.pipe[:-1].transform(fitted.X)))


def test_memory_serves_later_fits(fitted, tmp_path, monkeypatch):
    steps = fitted.fresh()
    caches_last = hasattr(steps[-1], "transform")
    pipe = make_pipeline(*steps, *["passthrough"] * caches_last, memory=str(tmp_path))
    # A table that was read back hashes differently, so each step may be fitted once more.
    for _ in steps:
        fitted.assert_same(clone(pipe).fit(fitted.X, fitted.y)[len(steps) - 1])
    if caches_last:
        forbid_fit(monkeypatch, steps[fitted.case.at])
        fitted.assert_same(clone(pipe).fit(fitted.X, fitted.y)[len(steps) - 1])


def test_a_frozen_step_is_not_fitted_again(fitted, monkeypatch):
    steps, at = fitted.fresh(), fitted.case.at
    steps[at] = FrozenEstimator(fitted.pipe[at])
    forbid_fit(monkeypatch, fitted.pipe[at])
    fitted.assert_same(clone(make_pipeline(*steps)).fit(fitted.X, fitted.y)[-1])


def test_the_notebook_display(fitted):
    name = type(fitted.pipe[fitted.case.at]).__name__
    for shown in (fitted.pipe, fitted.pipe[fitted.case.at], clone(fitted.pipe)):
        assert name in estimator_html_repr(shown)


def test_a_wrong_input_names_what_is_missing(fitted, data):
    estimator = fitted.fresh()[fitted.case.at]
    skipped = fitted.case.at and not isinstance(estimator, sg.SummaryLassoBASIL)
    wrong = data if skipped or fitted.case.takes != "data" else np.ones((20, 3))
    with pytest.raises(sg.InputError, match=fitted.case.missing):
        estimator.fit(wrong, fitted.y)
