"""What the columns of summary statistics are called, in ordinary tables and by each tool.

Names are compared without case or punctuation, and earlier ones are preferred. A final ``*``
stands for digits, and ``{}`` for the analysis chosen among several in one file.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

COMMON_NAMES = {
    "variant_id": "rsid rsids rs_number rs SNP SNPID variant_id MarkerName MarkerID marker ID "
    "variant varid SNP_name name",
    "chrom": "chrom chr chromosome chr_name chr_id hg19chr hg19chrc",
    "pos": "pos BP position base_pair_location base_pair bp_pos chr_pos chr_position "
    "pos_hg19 bp_hg19 pos_b37 position_hg19 pos_grch37 pos_hg38 bp_hg38 pos_b38 pos_grch38",
    "effect_allele": "effect_allele EA eff_allele tested_allele coded_allele counted_allele "
    "inc_allele A1 allele1 ALT alt_allele alternate_allele",
    "other_allele": "other_allele NEA OA non_effect_allele non_coded_allele dec_allele "
    "A2 A0 allele0 allele2 REF ref_allele reference_allele",
    "z": "z zscore zscores z_stat z_value z_statistic",
    "t": "t t_stat t_value t_statistic",
    "beta": "beta b effect effect_size estimate log_or ln_or log_odds",
    "odds_ratio": "OR odds_ratio hazard_ratio HR",
    "se": "se standard_error stderr std_error sebeta beta_se log_or_se",
    "chisq": "chisq chi2 chi_square chi_squared",
    "p": "p pval p_value",
    "log10_p": "neg_log_10_p_value neg_log10_p neglog10_pval log10p log10_pval log10_p_value "
    "mlog10p minus_log10_p mlogp LP",
    "ln_p": "ln_p ln_pval",
    "sign": "sign direction",
    "n": "n sample_size n_total total_n total_sample_size n_samples n_obs OBS_CT n_analyzed",
    "n_eff": "n_eff n_effective effective_n effective_sample_size",
    "half_n_eff": "Neff_half NEFFDIV2",
    "n_cases": "n_cases n_case NCAS Nca num_cases cases",
    "n_controls": "n_controls n_control n_ctrl n_ctrls NCON Nco num_controls controls",
    "eaf": "eaf effect_allele_frequency effect_allele_freq effect_af A1FREQ AF1 freq1 freq_a1 "
    "freq_tested_allele coded_af freq frq af frequency af_alt alt_freq alt_af "
    "F_U FRQ_U_* FCON af_controls",
    "other_af": "other_allele_frequency",
    "info": "info info_score imputation_info IMPINFO imputation_quality rsq MACH_R2",
    "test": "test",
}

# Columns that hold both alleles, whichever of the two the effect is for.
ALLELE_PAIRS = (
    ("effect_allele", "other_allele"),
    ("EA", "NEA"),
    ("REF", "ALT"),
    ("A1", "A2"),
    ("A1", "A0"),
    ("allele1", "allele0"),
    ("allele1", "allele2"),
    ("major_allele", "minor_allele"),
)

# A row is a failed test if its cell in one of these columns matches the pattern.
FAILURES = {
    "ERRCODE": ".+",
    "EXTRA": ".*TEST_FAIL.*",
    "CONVERGE": "0",
    "Is.SPA.converge": "0",
    "hm_code": "9|1[4-8]",
    "low_confidence_variant": "true",
    "low_confidence_{}": "true",
}

# The rows of a TEST column that are the variant's own effect, in order of preference.
MAIN_TESTS = ("ADD", "ADD-CONDTL", "DOM", "REC", "HET")

COJO_ORDER = ("variant_id", "effect_allele", "other_allele", "eaf", "beta", "se", "p", "n")


@dataclass(frozen=True)
class Dialect:
    """One tool's output."""

    name: str
    signatures: tuple[str, ...]  # a header that holds all names of any one of these is this tool's
    names: Mapping[str, str] = field(default_factory=dict)  # these replace the common names
    chromosomes: Mapping[str, str] = field(default_factory=dict)
    alleles_in_id: bool = False  # chr:pos:other:effect


GWAS_VCF = Dialect(
    "GWAS-VCF",
    ("CHROM POS REF ALT INFO FORMAT",),
    {"effect_allele": "ALT", "other_allele": "REF", "info": ""},
)
VCF_FIELDS = {
    "ES": "beta",
    "SE": "se",
    "EZ": "z",
    "LP": "log10_p",
    "AF": "eaf",
    "SS": "n",
    "NS": "n",
    "NC": "n_cases",
    "SI": "info",
    "ID": "second_id",
}
PAN_UKB = Dialect(
    "Pan-UKB",
    tuple(f"ref alt beta_{x} se_{x}" for x in ("meta", "EUR", "AFR", "AMR", "CSA", "EAS", "MID")),
    {
        "beta": "beta_{}",
        "se": "se_{}",
        "log10_p": "neglog10_pval_{}",
        "ln_p": "pval_{}",
        "eaf": "af_{} af_controls_{}",
    },
)
PGC_VCF = Dialect("PGC sumstats VCF", ("CHROM PVAL NCAS NCON", "CHROM PVAL FCAS FCON"))
COJO = Dialect("COJO .ma", ("SNP A1 A2 freq b se p N",))
TABLE = Dialect("table", ())

DIALECTS = (
    GWAS_VCF,
    Dialect(
        "GWAS Catalog harmonised",
        ("hm_effect_allele hm_other_allele",),
        {
            "variant_id": "hm_rsid hm_variant_id",
            "chrom": "hm_chrom",
            "pos": "hm_pos",
            "effect_allele": "hm_effect_allele",
            "other_allele": "hm_other_allele",
            "beta": "hm_beta",
            "odds_ratio": "hm_odds_ratio",
            "eaf": "hm_effect_allele_frequency",
            **dict.fromkeys(["z", "t", "sign", "other_af"], ""),  # not harmonised
        },
    ),
    Dialect("GWAS-SSF", ("chromosome base_pair_location effect_allele",), chromosomes={"25": "MT"}),
    Dialect(
        "PLINK 2 .glm",
        ("A1 OBS_CT",),
        {"z": "Z_STAT T_STAT Z_OR_F_STAT T_OR_F_STAT", "other_allele": "OMITTED AX A2"},
    ),
    Dialect(
        "PLINK 1.9 .assoc.linear or .assoc.logistic",
        ("A1 NMISS STAT",),
        {"z": "STAT", "n": "NMISS"},
    ),
    Dialect("PLINK 1.9 .qassoc", ("NMISS R2 T",), {"z": "T", "n": "NMISS"}),
    Dialect("PLINK 1.9 .assoc", ("A1 F_A F_U", "A1 C_A C_U")),
    Dialect(
        "BOLT-LMM",
        ("ALLELE1 ALLELE0 P_BOLT_LMM_INF", "ALLELE1 ALLELE0 GENPOS BP"),
        {"p": "P_BOLT_LMM_INF P"},
    ),
    Dialect("REGENIE", ("GENPOS ALLELE0 ALLELE1 LOG10P",), {"pos": "GENPOS"}),
    Dialect(
        "SAIGE",
        ("Allele2 AF_Allele2", "Allele2 AC_Allele2", "Allele2 Tstat p.value.NA"),
        {"effect_allele": "Allele2", "other_allele": "Allele1", "eaf": "AF_Allele2", "t": ""},
    ),
    Dialect(
        "METAL",
        ("Allele1 Allele2 Effect StdErr", "Allele1 Allele2 Zscore Weight"),
        {
            "effect_allele": "Allele1",
            "other_allele": "Allele2",
            "log10_p": "log(P)",
            "n": COMMON_NAMES["n"] + " Weight",
        },
    ),
    Dialect("fastGWA", ("A1 A2 AF1",), {"t": ""}),
    Dialect(
        "GEMMA", ("rs ps allele1 allele0",), {"pos": "ps", "p": "p_wald p_lrt p_score", "t": ""}
    ),
    Dialect("PGC daner", ("A1 FRQ_A_* FRQ_U_*",)),
    PGC_VCF,
    Dialect("FinnGen", ("ref alt sebeta",)),
    Dialect(
        "Neale lab",
        ("variant tstat nCompleteSamples",),
        {"z": "tstat", "n": "nCompleteSamples"},
        alleles_in_id=True,
    ),
    PAN_UKB,
    COJO,
    Dialect("PolyFun", ("SNP A1 A2 Z SNPVAR",)),
    Dialect("LDSC .sumstats", ("SNP A1 A2 Z N",)),
    Dialect("CIT-Lasso z file", ("CHR POS REF ALT Z",)),
)
