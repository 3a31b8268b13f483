import numpy as np
import pandas as pd
import pytest

from sklearn_gwas import DataWarning, InputError, read_individuals
from sklearn_gwas.correlation import individuals
from sklearn_gwas.io.genotypes import write_plink
from sklearn_gwas.io.phenotypes import read_covariates, read_groups, read_traits

PEOPLE = pd.DataFrame({"family_id": "f", "person_id": ["01", "02", "03", "04"]})
NAN = np.nan


@pytest.fixture
def file(tmp_path):
    def file(text, name="table.txt"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return file


@pytest.mark.parametrize(
    "text",
    [
        "FID IID a b\nf 03 -9 2\nf 01 1.5 NA\nf 99 7 7\nf 02 -2.25 1\n",
        "#IID\tSEX\ta\tb\n01\t1\t1.5\t\n02\t2\t-2.25\t1\n03\t1\t-9.0\t2\n",
        "My traits\n\nid;a;b\r\n01;1,5;NA\r\n\r\n02;-2,25;1\r\n03;NA;2\r\n",
        "f 01 1.5 -9\nf 02 -2.25 1\nf 03 NA 2\n",
    ],
)
def test_traits_are_matched_by_id(file, text):
    expected = [[1.5, NAN], [-2.25, 1], [NAN, 2], [NAN, NAN]]
    np.testing.assert_array_equal(read_traits(file(text), PEOPLE), expected)


def test_a_fam_file_has_plinks_case_status(file):
    path = file("f 01 0 0 1 2 0.5\nf 02 0 0 2 1 0\nf 03 0 0 1 0 1\nf 04 0 0 1 -9 2\n", "x.fam")
    traits = read_traits(path, PEOPLE)
    assert list(traits) == ["PHENO1", "PHENO2"]
    np.testing.assert_array_equal(traits.T, [[2, 1, NAN, NAN], [0.5, 0, 1, 2]])


def test_codes_that_could_be_values_need_a_decision(file):
    status = file("IID y z\n01 0 0\n02 1 1\n03 2 1\n04 -9 0\n")
    with pytest.raises(InputError, match="holds 0, 1 and 2"):
        read_traits(status, PEOPLE)
    np.testing.assert_array_equal(read_traits(status, PEOPLE, None, ["-9"])["y"], [0, 1, 2, NAN])
    found = read_traits(status, PEOPLE, None, [0, -9])
    np.testing.assert_array_equal(found.T, [[NAN, 1, 2, NAN], [0, 1, 1, 0]])
    change = file("IID y\n01 -9\n02 -8\n03 -12\n04 3\n")
    with pytest.raises(InputError, match="among values like it"):
        read_traits(change, PEOPLE)
    assert read_traits(change, PEOPLE, None, ["NA"])["y"].tolist() == [-9, -8, -12, 3]


def test_words_for_a_status_and_other_text(file):
    path = file("IID ill town\n01 Case A\n02 control B\n03 NA A\n04 -9 C\n")
    with pytest.warns(DataWarning, match="text, not traits: town"):
        np.testing.assert_array_equal(read_traits(path, PEOPLE).T, [[1, 0, NAN, NAN]])
    assert list(read_traits(path, PEOPLE, ["ILL"])) == ["ill"]
    for name, message in [("town", "is text"), ("height", "It has: ill, town")]:
        with pytest.raises(InputError, match=message):
            read_traits(path, PEOPLE, [name])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("IID y\n01 1\n02 2.5\n03 <0.1\n", "'<0.1' among its numbers"),
        ("IID y\n01 R\n02 S\n03 I\n", "'I' among its cases"),
        ("IID y\n01 1\n01 2\n", "two different rows"),
        ("IID y\nA 1\nB 2\n", "names nobody"),
        ("IID y\n01 NA\n02 -9\n", "no trait values"),
    ],
)
def test_bad_tables_are_named(file, text, message):
    with pytest.raises(InputError, match=message):
        read_traits(file(text), PEOPLE)


def test_covariates_and_groups(file):
    covariates = read_covariates(
        file("IID;age;site\n02;1,5;x\n01;NA;y\n03;-9;-9\n04;3;x\n"), PEOPLE
    )
    np.testing.assert_array_equal(covariates["age"], [NAN, 1.5, NAN, 3])
    assert covariates["site"].fillna("?").tolist() == ["y", "x", "?", "x"]
    assert read_groups(file("f 02 A\nf 01 B\n"), PEOPLE).fillna("?").tolist() == list("BA??")


def test_read_individuals(file, tmp_path, monkeypatch):
    dosages = np.random.default_rng(0).integers(3, size=(5, 120)).astype(float)
    dosages[0, 5], dosages[1], dosages[2] = NAN, 2, np.arange(120) == 3
    variants = pd.DataFrame(
        {"variant_id": list("abcde"), "chrom": list("1111X"), "pos": range(1, 6)}
    )
    people = pd.DataFrame({"family_id": np.arange(120) // 4 + 1, "person_id": range(120)}).astype(
        str
    )
    bed = write_plink(
        tmp_path / "g", variants.assign(effect_allele="A", other_allele="G"), people, dosages
    )
    table = file("IID y\n" + "".join(f"{i} {i / 2}\n" for i in range(119, 0, -1)))
    read = read_individuals(bed, table)
    assert read.variants["variant_id"].tolist() == ["a", "d"] and read.genotypes.dtype == np.int8
    np.testing.assert_array_equal(read.genotypes.T, np.nan_to_num(dosages[[0, 3], 1:], nan=-127))
    np.testing.assert_array_equal(read.traits["y"], np.arange(1, 120) / 2)
    assert read.groups.tolist() == people["family_id"][1:].tolist()
    everything = read_individuals(bed, table, families=False, min_maf=0, autosomes=False)
    assert everything.groups is None and everything.variants["variant_id"].tolist() == list("acde")
    monkeypatch.setattr(individuals, "MAX_CALLS", 100)
    with pytest.raises(InputError, match="held in memory"):
        read_individuals(bed, table)
