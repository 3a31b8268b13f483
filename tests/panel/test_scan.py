import numpy as np
import pandas as pd
import pytest

from sklearn_gwas import InputError
from sklearn_gwas.data.scan import marginal_scan


@pytest.fixture(scope="module")
def trait(small):
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(103, 2)) + small.dosages[[7, 50]].T
    return small.dosages[20] + covariates[:, 0] + rng.normal(size=103), covariates


def test_against_least_squares(small, trait):
    y, covariates = trait
    panel, table = marginal_scan(small.dosages.T, y, covariates)
    design = np.column_stack([np.ones(103), covariates])
    both = np.column_stack([y, small.dosages.T])
    partial = np.corrcoef((both - design @ np.linalg.lstsq(design, both)[0]).T)
    np.testing.assert_allclose(table["z"], partial[0, 1:] * np.sqrt(100), atol=1e-8)
    np.testing.assert_allclose(panel.ld(table["panel_index"]), partial[1:, 1:], atol=1e-6)
    beta = np.linalg.lstsq(np.column_stack([design, small.dosages[20]]), y)[0][-1]
    assert table["beta"][20] == pytest.approx(beta)
    assert panel.in_sample and (table["n"] == 103).all()


def test_files_are_matched_by_id_and_agree_with_plink(small, trait, plink, tmp_path):
    people = small.people.set_axis(["FID", "IID"], axis=1)
    y = np.where(np.arange(103) == 4, np.nan, trait[0])
    people.assign(y=y)[::-1].to_csv(tmp_path / "y", sep="\t", index=False, na_rep="NA")
    people.assign(a=trait[1][:, 0], b=trait[1][:, 1]).to_csv(tmp_path / "c", sep=" ", index=False)
    panel, table = marginal_scan(small.bed, tmp_path / "y", tmp_path / "c")
    series = pd.Series(y, index=people["IID"]).sample(frac=1, random_state=0)
    assert np.allclose(marginal_scan(small.bed, series, trait[1])[1]["z"], table["z"])
    plink("plink2", small.bed, "--pheno y --covar c --glm hide-covar omit-ref --out out")
    t = pd.read_csv(tmp_path / "out.y.glm.linear", sep="\t")["T_STAT"]
    np.testing.assert_allclose(table["z"], t * np.sqrt(99 / (98 + t**2)), atol=1e-4)
    assert panel.n_samples == 102


def test_every_column_of_an_array_keeps_its_place(small, trait):
    genotypes = small.dosages.T.copy()
    genotypes[:, 3], genotypes[:5, 4] = 1, np.nan
    before = genotypes.copy()
    panel, table = marginal_scan(genotypes, trait[0])
    np.testing.assert_array_equal(genotypes, before)
    assert len(table) == genotypes.shape[1] and table["z"][3] == 0 and table["z"].notna().all()
    assert panel.ld([2, 3, 4])[1].tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.ones(103), "does not vary"),
        (np.arange(50), "50 rows for 103"),
        (np.resize(["case", "control"], 103), "Code cases as 1"),
        (np.full(103, np.nan), "Only 0 people"),
    ],
)
def test_bad_traits(small, y, message):
    with pytest.raises(InputError, match=message):
        marginal_scan(small.dosages.T, y)


def test_a_code_for_missing_calls_is_not_taken_for_a_count(small, trait):
    genotypes = small.dosages.T.copy()
    genotypes[0, 0] = -9
    with pytest.raises(InputError, match="Mark missing calls with NaN"):
        marginal_scan(genotypes, trait[0])
