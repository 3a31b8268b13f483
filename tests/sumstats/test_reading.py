import gzip

import numpy as np
import pytest
from scipy.stats import norm

from sklearn_gwas import InputError, read_sumstats
from sklearn_gwas.io import tables
from tests.sumstats.studies import make_panel, make_study
from tests.sumstats.test_dialects import COMPRESSORS


def study_text(size=400, **columns):
    return make_study(make_panel(size)).assign(**columns).to_csv(sep="\t", index=False)


def test_a_p_value_below_the_smallest_float_gives_the_right_z(read):
    z = read("SNP A1 A2 BETA P\na A G -1 1e-400\nb A G 1 2.5E-5000\nc A G 1 0\nd A G 1 1\n")["z"]
    log10_p = (norm.logsf(z[:2].abs()) + np.log(2)) / np.log(10)
    np.testing.assert_allclose(log10_p, [-400, np.log10(2.5) - 5000])
    assert z[0] < 0 and z[2] == np.inf and z[3] == 0


def test_a_saddlepoint_p_value_wins_over_beta_and_se(read):
    table = read("SNP A1 A2 BETA SE P\na A G -6 1 1.234e-4\nb A G 1 1 0.3173\n")
    np.testing.assert_allclose(table["z"], [norm.ppf(1.234e-4 / 2), 1])
    assert "For 1 variants the p-value disagrees" in table.attrs["notes"][-1]


@pytest.mark.parametrize(
    ("wald", "p"),
    [
        ([3.7, 1], ["0.0002", "0.3"]),
        ([50, 60], ["0", "0.0000"]),
        ([50, 1], ["4.9e-324", "0.32"]),
        ([12, 15], ["2.2e-16", "2.2e-16"]),
        ([12, 1], ["<0.001", "NA"]),
    ],
)
def test_a_rounded_or_capped_p_value_does_not_win(read, wald, p):
    rows = "".join(f"v{j} A G {wald[j]} 1 {p[j]}\n" for j in range(2))
    assert read("SNP A1 A2 BETA SE P\n" + rows)["z"].tolist() == wald


def test_each_row_takes_the_best_statistic_that_it_has(read):
    table = read("""
        SNP A1 A2 Z OR SE P
        a A G 1.5 1.1 NA NA
        b A G NA 0.5 0.25 NA
        c A G NA 2 NA 0.05
        d A G NA 1 NA 0.001
        e A G NA 2 0 NA
        f A G oops NA NA 0.05
    """)
    np.testing.assert_allclose(table["z"], [1.5, np.log(0.5) / 0.25, 1.959964])
    assert table.attrs["left_out"] == {"no usable statistic": 3}


def test_covariate_rows_and_failed_tests_are_left_out(read):
    text = """
        #CHROM POS ID REF ALT A1 TEST OBS_CT Z_STAT ERRCODE
        1 5 a A G A ADD 90 1 .
        1 5 a A G A SEX 90 9 .
        1 6 b A G G ADD 90 2 UNFINISHED
        1 6 b A G G SEX 90 8 .
    """
    table = read(text)
    assert table[["effect_allele", "other_allele", "z"]].values.tolist() == [["A", "G", 1]]
    assert table.attrs["left_out"] == {"covariate or other test": 2, "marked as failed": 1}
    assert read(text, test="sex")["z"].tolist() == [9, 8]
    with pytest.raises(InputError, match=r"several tests.*test="):
        read(text.replace("ADD", "GENO"))
    assert len(read(text.replace("ADD", "GENO"), columns={"test": None})) == 3


def test_cases_and_controls_give_an_effective_size(read):
    text = "SNP A1 A2 Z N N_cases\na A G 1 1000 100\n"
    assert read(text)["n"][0] == 360
    assert read(text, n_cases=50, n_controls=150)["n"][0] == 150
    assert read(text, n=77)["n"][0] == 77
    assert read(text, columns={"n": "N"})["n"][0] == 1000
    assert read("SNP A1 A2 Z Neff Ncases Ncontrols\na A G 1 300 100 900\n")["n"][0] == 300


@pytest.mark.parametrize(
    "options",
    [{"n": 0}, {"n": "9"}, {"n": np.nan}, {"n_cases": 5}, {"n": 9, "n_cases": 4, "n_controls": 5}],
)
def test_a_wrong_sample_size_is_refused(read, options):
    with pytest.raises(InputError, match=r"n must be|either n"):
        read("SNP A1 A2 Z\na A G 1\n", **options)


def test_the_user_sees_and_can_change_the_effect_allele(read):
    text = "SNP A1 A2 Z N\na A G 1 100\n"
    assert "LDSC" in read(text).attrs["notes"][0] and "column A1" in read(text).attrs["notes"][0]
    table = read(text, columns={"effect_allele": "a2"})
    assert table.loc[0, ["effect_allele", "other_allele", "z"]].tolist() == ["G", "A", 1]
    assert table.attrs["effect_allele"] == "A2"


@pytest.mark.parametrize(
    ("text", "cause", "remedy"),
    [
        ("SNP Allele1 Allele2 Z\na G A 2", "METAL.*SAIGE", {"effect_allele": "Allele2"}),
        ("SNP major minor Z\na G A 2", "major or minor", {"effect_allele": "minor"}),
        ("SNP A1 A2 Z z\na A G 1 2", "two columns", {"z": "z"}),
        ("SNP A1 A2 score\na A G 2", "no header that names", {"z": "score"}),
        ("SNP A1 A2 slope P\na A G 1 0.0455003", "direction", {"beta": "slope"}),
        ("SNP A1 A2 BETA sd\na A G 1 0.5", "no standard error", {"se": "sd"}),
        (
            "chr pos ref alt beta_meta se_meta beta_EUR se_EUR\n1 5 G A 9 1 4 2",
            "several analyses: meta, EUR",
            {"beta": "beta_EUR"},
        ),
        (
            "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT bmi ldl\n1 5 a G A . . . EZ 9 2",
            "several traits: bmi, ldl",
            {"sample": "ldl"},
        ),
    ],
)
def test_an_ambiguous_file_gets_a_remedy_that_works(read, text, cause, remedy):
    with pytest.raises(InputError, match=cause) as error:
        read(text)
    assert f"--column {next(iter(remedy))}=" in str(error.value)
    first = read(text, columns=remedy).iloc[0]
    assert (first["effect_allele"], first["z"]) == ("A", pytest.approx(2))


def test_a_column_that_belies_its_name_is_refused(read):
    study = make_study(make_panel())[["variant_id", "effect_allele", "z", "beta", "se"]]
    p = 2 * norm.sf(study["z"].abs())
    wald = study.drop(columns="z")
    for table, cause in [
        (wald.rename(columns={"beta": "OR"}), "no odds ratio"),
        (wald.assign(beta=np.exp(wald["beta"])), "like an odds ratio"),
        (wald.assign(p=-np.log10(p)), "no p-value"),
        (wald.assign(p=p[::-1]), "unrelated"),
        (study.assign(z=study["z"].abs()), "differ in sign"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(table.to_csv(index=False))
    # Every effect may be stated for the allele that raises the trait.
    assert (read(wald.assign(beta=wald["beta"].abs()).to_csv(index=False))["z"] >= 0).all()


def test_a_ma_file_is_read_by_order(read):
    table = read("id inc dec fq eff err sig size\nrs1 a g 0.2 -1 0.5 0.0455 90\n", "x.ma")
    assert table.iloc[0][["effect_allele", "z", "n", "eaf"]].tolist() == ["A", -2, 90, 0.2]


def test_positions_come_from_ids_where_no_column_has_them(read):
    table = read("SNP A1 A2 Z\nchr7:120:A:G G A 1\nX_45_C_T T C 1\nrs3 A G 1\n")
    assert table["chrom"][:2].tolist() == ["7", "X"] and table["pos"][:2].tolist() == [120, 45]
    assert table["pos"].isna().tolist() == [False, False, True]


def test_rows_with_an_id_alone_are_left_out(read):
    assert len(read("SNP\tA1\tA2\tZ\tN\nrs1\t\t\t\t\nrs2\tA\tG\t1\t9.0\nrs3\n")) == 1


def test_numbers_as_spreadsheets_and_r_write_them(read):
    table = read("SNP;CHR;BP;A1;A2;Z;N\na;1;1.234.567;TRUE;G;−1,5;12.000\nb;1;1e+05;A;G;2;9.000\n")
    assert table["pos"].tolist() == [1_234_567, 100_000] and table["n"].tolist() == [12_000, 9_000]
    assert (table["effect_allele"][0], table["z"][0]) == ("T", -1.5)


def test_a_column_of_misspelt_numbers_is_refused(read):
    rows = "".join(f"v{j} A G {z}\n" for j, z in enumerate(["(1.5)", "2", "(0.3)", "(1)"]))
    with pytest.raises(InputError, match=r"Column Z .* such as '\(1.5\)'"):
        read("SNP A1 A2 Z\n" + rows)


def test_spaces_inside_numbers_do_not_part_tab_separated_cells(read):
    assert read("#CHROM\tPOS\tA1\tZ\n1\t13 273\tA\t1\n1\t14 599\tA\t2\n")["pos"][0] == 13_273


def test_a_bound_on_p_does_not_hide_a_signal(read):
    assert read("SNP A1 A2 OR P\na A G 0.5 <2e-16\nb A G 2 0.1\n")["z"][0] == -np.inf


def test_a_vcf_may_list_other_fields_on_each_row(read):
    table = read("""
        ##fileformat=VCFv4.2
        #CHROM POS ID REF ALT QUAL FILTER INFO FORMAT trait
        1 5 . G A . PASS RSID=rs9 ES:SE:SS:NC 1:0.5:1000:100
        1 6 rs2 G A . PASS . SS:ES:LP:SE 50:-1:2
        1 7 rs3 G A . PASS . ES:SE .
    """)
    np.testing.assert_allclose(table["z"], [2, norm.ppf(0.005)])
    assert table["variant_id"].tolist() == ["rs9", "rs2"] and table["n"].tolist() == [360, 50]


def test_the_result_is_the_same_in_batches(saved, monkeypatch):
    info = np.where(np.arange(400) // 100 == 2, 0.9, np.nan)
    text = study_text(info=info)
    path = saved("A title\n" * 90 + text + "# a note\n" + text)
    whole = read_sumstats(path)
    monkeypatch.setattr(tables, "_CHUNK_BYTES", 500)
    assert read_sumstats(path).equals(whole)
    np.testing.assert_array_equal(whole["info"], info)
    assert whole.attrs["left_out"] == {"repeated row": 400}


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_a_truncated_file_is_refused(tmp_path, kind):
    data = COMPRESSORS[kind](study_text(2_000).encode())
    end = data.index(b"\n", 99_000) + 12 if kind == "none" else len(data) * 3 // 4
    (tmp_path / "cut").write_bytes(data[:end])
    with pytest.raises(InputError, match="truncated"):
        read_sumstats(tmp_path / "cut")


def test_a_damaged_gzip_file_is_refused(tmp_path):
    data = bytearray(gzip.compress(study_text().encode()))
    data[-6] ^= 1
    (tmp_path / "bad.gz").write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        read_sumstats(tmp_path / "bad.gz")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\n\n# a note\n", "empty"),
        (b"SNP A1 A2 Z N\n", "no rows"),
        (b"#CHROM POS ID A1 Z\n", "no rows"),
        (b"SNP A1 A2 Z N\na A G NaN 9\n", "None of the 1 rows"),
        (b"rs1 A G 1.5 100\nrs2 A G 1.2 100\n", "no header"),
        (b"SNP A1 A2 Z N\na A G 1 9\nb A G 9\nc A G 1 9\n", "Line 3 "),
        (b"\x6c\x1b\x01\x00\xff\x00", "not UTF-8"),
        ("SNP A1 A2 Z\na A G 1\n".encode("utf-16"), "UTF-16"),
        (b"<!DOCTYPE html>\n<html><p>Not found</p></html>\n", "no header"),
        (b"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT x\n1 5 a G A . . . GT 0/1\n", "genotypes"),
        (gzip.compress(b"x" * 2**25, 1), "line of over 16 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_study_is_refused_with_the_cause(tmp_path, data, cause):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_sumstats(tmp_path / "file")


def test_wrong_arguments_are_refused(tmp_path, saved):
    path = saved("SNP A1 A2 Z\na A G 1\n")
    for arguments, cause in [
        ({"path": tmp_path / "absent"}, "does not exist"),
        ({"path": tmp_path}, "not a regular file"),
        ({"path": read_sumstats(path)}, "path of a file"),
        ({"columns": {"z": "STAT"}}, "no column 'STAT'.*SNP, A1, A2, Z"),
        ({"columns": {"A2": "effect_allele"}}, "not a role"),
        ({"columns": ["Z"]}, "must be a dict"),
        ({"test": "ADD"}, "no TEST column"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_sumstats(**{"path": path} | arguments)
