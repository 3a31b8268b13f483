import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from sklearn_gwas import InputError, LDPanel, SummaryData
from sklearn_gwas.data.matching import match_variants
from sklearn_gwas.io.sumstats import read_sumstats

FORMATS = {
    "gwas-ssf": "GWAS-SSF",
    "gwas-catalog-hm": "GWAS Catalog harmonised",
    "plink1-assoc": "PLINK 1.9 .assoc",
    "plink1-logistic": "PLINK 1.9 .assoc.linear or .assoc.logistic",
    "plink1-qassoc": "PLINK 1.9 .qassoc",
    "plink2-linear": "PLINK 2 .glm",
    "plink2-logistic": "PLINK 2 .glm",
    "cojo-ma": "COJO .ma",
    "ldsc": "LDSC .sumstats",
    "daner": "PGC daner",
}
# The table of answers counts people, where the reader gives the effective size.
CASES_AND_CONTROLS = {
    "saige_v1_binary.txt": (98, 902),
    "pgc_daner.txt": (5_621, 13_589),
    "gwas_vcf_repeated_rows.vcf": (20_806, 59_804),
}


@pytest.mark.parametrize("number", range(22))
def test_each_tools_own_output_gives_the_known_first_row(shared, number):
    known = pd.read_csv(shared / "formats" / "samples.tsv", sep="\t", dtype=str).iloc[number]
    table = read_sumstats(shared / "formats" / "samples" / known["file"])
    first, report = table.iloc[0], table.attrs

    assert report["format"].lower() == FORMATS.get(known["format"], known["format"]).lower()
    assert report["n_rows"] == int(known["n_variants"])
    assert len(table) == report["n_rows"] - sum(report["left_out"].values())
    for name in ("variant_id", "chrom", "pos", "effect_allele", "other_allele"):
        assert pd.isna(first[name]) if pd.isna(known[name]) else str(first[name]) == known[name]
    assert first["z"] == pytest.approx(float(known["z"]), abs=1e-5)
    n = float(known["n"])
    if known["file"] in CASES_AND_CONTROLS:
        n = 4 / sum(1 / count for count in CASES_AND_CONTROLS[known["file"]])
    assert first["n"] == pytest.approx(n, nan_ok=True)


@pytest.mark.filterwarnings("ignore::sklearn_gwas.DataWarning")
@pytest.mark.parametrize("number", range(22))
def test_each_tools_own_output_matches_a_panel_of_the_other_alleles(shared, tmp_path, number):
    known = pd.read_csv(shared / "formats" / "samples.tsv", sep="\t", dtype=str).iloc[number]
    table = read_sumstats(shared / "formats" / "samples" / known["file"], n=10_000)
    effect = table["effect_allele"].fillna("A")
    variants = table.assign(
        chrom=table["chrom"].fillna("1"),
        pos=table["pos"].fillna(pd.Series(table.index + 1)).clip(lower=1),
        effect_allele=table["other_allele"].fillna(effect.replace({"A": "C", "T": "C"}) + "A"),
        other_allele=effect,
        eaf=1 - table.get("eaf", np.nan),
    )
    np.save(tmp_path / "ld.npy", 1.001 * np.eye(len(table)) - 0.001)
    panel = LDPanel.from_matrix(tmp_path / "ld.npy", variants=variants, in_sample=True)
    if known["format"] == "plink1-qassoc":
        with pytest.raises(InputError, match=r"\.frq file"):
            SummaryData(table, panel)
        return
    data = SummaryData(table, panel, min_info=0)
    assert len(data.variants) + len(data.report.dropped) == len(table)
    both = data.variants.merge(table.drop_duplicates("variant_id", keep=False), on="variant_id")
    assert len(both) >= 0.75 * len(table)
    np.testing.assert_array_equal(both["z_x"], -both["z_y"])
    assert f"(format: {table.attrs['format']})" in str(data.report)


def bim_variants(prefix):
    names = ["chrom", "variant_id", "cm", "pos", "effect_allele", "other_allele"]
    return pd.read_csv(f"{prefix}.bim", sep=r"\s+", names=names)


def test_height_matches_the_european_panel(shared):
    study = read_sumstats(shared / "data" / "ukb_height_chr22.fastGWA.gz")
    match = match_variants(study, bim_variants(shared / "data" / "1000G_eur_chr22"))
    assert (match.counts["kept"], match.counts["swapped"]) == (15_935, 11_533)
    assert (match.variants["z"].abs() > 5.4513).sum() == 363
    assert match.variants["z"].abs().max() == pytest.approx(10.48, abs=0.005)
    assert not match.warnings


@pytest.mark.parametrize(
    ("program", "flags", "suffix", "tolerance"),
    [
        ("plink1.9", "--linear --covar covar", "assoc.linear", 0.4),
        ("plink1.9", "--assoc --freq", "qassoc", 0.002),
        ("plink2", "--glm zs log10 --covar covar", "PHENO1.glm.linear.zst", 0.4),
        ("plink2", "--glm allow-no-covars cols=-tz", "PHENO1.glm.linear", 0.05),
    ],
)
def test_plinks_results_are_signed_like_a_regression(
    shared, tmp_path, program, flags, suffix, tolerance
):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    from bed_reader import open_bed

    prefix, rng = shared / "data" / "1000G_eur_chr22", np.random.default_rng(0)
    bed, variants = open_bed(f"{prefix}.bed"), bim_variants(prefix)[:300]
    y, people = rng.normal(size=bed.iid_count), pd.DataFrame({"FID": bed.fid, "IID": bed.iid})
    for name, values in {"pheno": y, "covar": rng.normal(size=len(y))}.items():
        people.assign(x=values).to_csv(tmp_path / name, sep=" ", index=False, header=False)
    region = f"--chr 22 --from-bp 1 --to-bp {variants['pos'].max()}"
    common = f"--pheno pheno --allow-no-sex --threads 1 --memory 700 --out run {region}"
    command = [program, "--bfile", prefix, *common.split(), *flags.split()]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    alleles = tmp_path / "run.frq" if suffix == "qassoc" else None
    match = match_variants(read_sumstats(tmp_path / f"run.{suffix}", alleles=alleles), variants)
    r = np.corrcoef(y, bed.read(np.s_[:, :300]).T)[0, 1:]
    expected = r * np.sqrt((len(y) - 2) / (1 - r**2))
    np.testing.assert_allclose(match.variants["z"], expected, atol=tolerance)
