"""Any study, written by any tool and saved in any way, reads back the same."""

import bz2
import gzip
import io
import lzma
import zipfile
from operator import itemgetter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_ndtr

from sklearn_gwas.io.sumstats import read_sumstats
from sklearn_gwas.io.sumstats.dialects import DIALECTS
from tests.sumstats.studies import PALINDROMES, PLAIN, make_panel

# Each tool's header, and what it writes under each name. This is written from the tools'
# layouts, and apart from the reader's own table.
LAYOUTS = {
    "GWAS-SSF": "chromosome=number base_pair_location=pos effect_allele=ea other_allele=oa "
    "odds_ratio=or standard_error=se effect_allele_frequency=f neg_log_10_p_value=lp rsid=id n=n",
    "GWAS Catalog harmonised": "hm_variant_id=locus hm_rsid=id hm_chrom=chrom hm_pos=pos "
    "hm_other_allele=oa hm_effect_allele=ea hm_beta=b hm_effect_allele_frequency=f hm_code=one "
    "chromosome=chrom base_pair_location=one effect_allele=oa other_allele=ea beta=-b p_value=p "
    "standard_error=se",
    "PLINK 1.9 .assoc": "CHR=number SNP=id BP=pos A1=ea F_A=f F_U=f A2=oa CHISQ=chi P=p OR=or",
    "PLINK 1.9 .assoc.linear or .assoc.logistic": "CHR=number SNP=id BP=pos A1=ea TEST=add "
    "NMISS=n BETA=b STAT=z P=p",
    "PLINK 1.9 .qassoc": "CHR=number SNP=id BP=pos NMISS=n BETA=b SE=se R2=se T=z P=p",
    "PLINK 2 .glm": "#CHROM=chrom POS=pos ID=id REF=first ALT=last A1=ea FIRTH?=no TEST=add "
    "OBS_CT=n OR=or LOG(OR)_SE=se Z_STAT=z LOG10_P=lp ERRCODE=dot",
    "REGENIE": "CHROM=number GENPOS=pos ID=id ALLELE0=oa ALLELE1=ea A1FREQ=f N=n TEST=add BETA=b "
    "SE=se CHISQ=chi LOG10P=lp EXTRA=na",
    "SAIGE": "CHR=chrom POS=pos MarkerID=id Allele1=oa Allele2=ea AF_Allele2=f BETA=b SE=se "
    "Tstat=-b p.value=p p.value.NA=one N_case=half N_ctrl=half",
    "BOLT-LMM": "SNP=id CHR=number BP=pos GENPOS=se ALLELE1=ea ALLELE0=oa A1FREQ=f BETA=b SE=se "
    "P_BOLT_LMM_INF=p P_BOLT_LMM=one",
    "fastGWA": "CHR=number SNP=id POS=pos A1=ea A2=oa N=n AF1=f T=-b SE_T=se P_noSPA=one BETA=b "
    "SE=se P=p CONVERGE=one",
    "METAL": "MarkerName=id Allele1=ea Allele2=oa Freq1=f Weight=n Zscore=z P-value=p",
    "METAL, by standard error": "MarkerName=id Allele1=ea Allele2=oa Effect=b StdErr=se log(P)=-lp",
    "COJO .ma": "SNP=id A1=ea A2=oa freq=f b=b se=se p=p N=n",
    "LDSC .sumstats": "SNP=id N=n Z=z A1=ea A2=oa",
    "PGC daner": "CHR=number SNP=id BP=pos A1=ea A2=oa FRQ_A_10=f FRQ_U_90=f INFO=one OR=or SE=se "
    "P=p Nca=one Nco=one Neff_half=half",
    "PGC sumstats VCF": "#CHROM=chrom ID=id POS=pos A1=ea A2=oa FCAS=f FCON=f IMPINFO=one BETA=b "
    "SE=se PVAL=p NCAS=half NCON=half NEFF=half",
    "FinnGen": "#chrom=number pos=pos ref=oa alt=ea rsids=id pval=p mlogp=lp beta=b sebeta=se "
    "af_alt=f",
    "Neale lab": "variant=locus minor_allele=oa minor_AF=se low_confidence_variant=false "
    "n_complete_samples=n beta=b se=se tstat=z pval=p",
    "Pan-UKB": "chr=chrom pos=pos ref=oa alt=ea af_EUR=f beta_EUR=b se_EUR=se neglog10_pval_EUR=lp "
    "low_confidence_EUR=false",
    "GEMMA": "chr=chrom rs=id ps=pos n_mis=one n_obs=n allele1=ea allele0=oa af=f beta=b se=se "
    "p_wald=p",
    "PolyFun": "CHR=number SNP=id BP=pos A1=ea A2=oa SNPVAR=se Z=z N=n",
    "CIT-Lasso z file": "CHR=number POS=pos REF=oa ALT=ea Z=z",
    "GWAS-VCF": "#CHROM=chrom POS=pos ID=id REF=oa ALT=ea QUAL=dot FILTER=dot INFO=dot "
    "FORMAT=keys trait=fields",
    "table": "rsID=id Chromosome=chrom Position=pos EA=ea NEA=oa EAF=f Beta=b P.value=p N=n",
    "table, with a sign": "marker=id effect_allele=ea other_allele=oa direction=sign chi2=chi",
}


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("study.txt", data)
    return buffer.getvalue()


COMPRESSORS = {
    "none": bytes,
    "gzip": gzip.compress,
    "bgzip": lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:]) + gzip.compress(b""),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "zip": zipped,
}

styles = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(["\t", ",", ";", " ", "aligned", ", "]),
        "case": st.sampled_from([str, str.lower, str.upper]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "title": st.sampled_from(["", "Height, adjusted for age", "# run 3; 2 May 2024", "##a=b"]),
        "compress": st.sampled_from(list(COMPRESSORS)),
        **dict.fromkeys(["bom", "chr", "quoted", "blank", "repeats", "ended"], st.booleans()),
    }
)


@st.composite
def studies(draw):
    size, seed = draw(st.sampled_from([1, 2, 5, 60])), draw(st.integers(0, 2**16))
    rng = np.random.default_rng(seed)
    study = make_panel(size, seed, PLAIN + PALINDROMES).sample(frac=1, random_state=seed)
    study["other_allele"] += rng.choice(["", "", "", "TTG"], size)
    z = rng.normal(size=size) * rng.choice([1, 1, 5, 40], size)  # the largest have p < 1e-308
    n = 2.0 * rng.integers(400, 900_000, size)
    return study.assign(z=z, se=rng.uniform(0.002, 0.05, size), n=n).reset_index(drop=True)


def cells_of(row, style):
    chrom = "chr" * style["chr"] + row.chrom
    log_p = (log_ndtr(-abs(row.z)) + np.log(2)) / np.log(10)
    beta = row.z * row.se
    numbers = {"z": row.z, "b": beta, "-b": -beta, "se": row.se, "or": np.exp(beta), "f": row.eaf}
    numbers |= {"chi": row.z**2, "lp": -log_p, "-lp": log_p}
    cells = {name: f"{value:.8g}" for name, value in numbers.items()}
    cells["p"] = f"{10 ** (log_p % 1):.8f}e{np.floor(log_p):.0f}"
    fields = ":".join([*(cells[k] for k in ("b", "se", "lp", "f")), f"{row.n:.0f}"])
    if style["separator"] == ";":
        cells = {name: text.replace(".", ",") for name, text in cells.items()}
    alleles = [row.effect_allele, row.other_allele]
    cells |= dict(zip(["ea", "oa", "first", "last"], alleles + sorted(alleles), strict=True))
    cells |= {"id": row.variant_id, "chrom": chrom, "number": chrom.replace("X", "23")}
    cells |= {"pos": str(row.pos), "n": f"{row.n:.0f}", "half": f"{row.n / 2:.0f}"}
    cells |= {"locus": f"{chrom}:{row.pos}:{row.other_allele}:{row.effect_allele}"}
    cells |= {"keys": "ES:SE:LP:AF:SS", "fields": fields, "sign": "+" if row.z > 0 else "-"}
    return cells | {"add": "ADD", "one": "1", "no": "N", "dot": ".", "na": "NA", "false": "false"}


def as_file(study, layout, style):
    rows = [itemgetter(*layout.values())(cells_of(row, style)) for row in study.itertuples()]
    rows = [list(layout), *rows]
    if style["repeats"]:
        rows += [rows[1], rows[0], rows[-1]]
    rows = [[style["case"](cell) for cell in row] for row in rows]
    if style["quoted"] and style["separator"] != ", ":
        rows = [[f'"{cell}"' for cell in row] for row in rows]
    if style["separator"] == "aligned":
        lines = [" ".join(cell.rjust(12) for cell in row) + " " for row in rows]
    else:
        lines = [style["separator"].join(row) for row in rows]
    if style["blank"]:
        lines.insert(2, style["separator"].replace("aligned", " ") * (len(layout) - 1))
        lines += ["", ""]
    lines = [style["title"], ""] * bool(style["title"]) + lines + [""] * style["ended"]
    text = "\ufeff" * style["bom"] + style["newline"].join(lines)
    return COMPRESSORS[style["compress"]](text.encode())


def test_every_dialect_has_a_layout_here():
    assert {dialect.name for dialect in DIALECTS} <= set(LAYOUTS)


@pytest.mark.parametrize("name", LAYOUTS)
@settings(max_examples=8)
@given(study=studies(), style=styles)
def test_any_study_reads_back_the_same(tmp_path, name, study, style):
    layout = dict(entry.split("=") for entry in LAYOUTS[name].split())
    (tmp_path / "study").write_bytes(as_file(study, layout, style))
    table = read_sumstats(tmp_path / "study")

    assert table.attrs["format"] == name.partition(",")[0]
    assert list(table)[:7] == [
        "variant_id",
        "chrom",
        "pos",
        "effect_allele",
        "other_allele",
        "z",
        "n",
    ]
    np.testing.assert_allclose(table["z"], study["z"], rtol=1e-6, atol=1e-4)
    sources = {
        "variant_id": {"id"},
        "chrom": {"chrom", "number", "locus"},
        "pos": {"pos", "locus"},
        "effect_allele": {"ea", "locus"},
        "other_allele": {"oa", "first"},
        "n": {"n", "half", "fields"},
    }
    table["variant_id"] = table["variant_id"].str.lower()
    for column, written in sources.items():
        if written & set(layout.values()):
            assert table[column].tolist() == study[column].tolist()
        elif name != "Neale lab":
            assert table[column].isna().all()
    if {"f", "fields"} & set(layout.values()):
        pd.testing.assert_series_equal(table["eaf"], study["eaf"], rtol=1e-6)
