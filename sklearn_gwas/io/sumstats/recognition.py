"""Decide what each column of a file of summary statistics means."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from sklearn_gwas.core.errors import InputError
from sklearn_gwas.io.cells import MISSING
from sklearn_gwas.io.layout import Layout, header_key
from sklearn_gwas.io.sumstats import dialects
from sklearn_gwas.io.sumstats.dialects import COMMON_NAMES, DIALECTS, Dialect

Overrides = Mapping[str, str | None]

ROLES = (*COMMON_NAMES, "sample")
HEADER_NAMES = {
    name
    for names in (*COMMON_NAMES.values(), *(s for d in DIALECTS for s in d.signatures))
    for name in names.split()
    if name.upper() not in ("T", "B")  # these are alleles too
}
LOCUS = (
    r"(?i)^(?P<chrom>(?:chr)?(?:\d{1,2}|X|Y|MT?))[:_-](?P<pos>\d+)"
    r"(?:[:_-](?P<other>[ACGT]+)[:_/-](?P<effect>[ACGT]+)$|[:_-]|$)"
)


@dataclass(frozen=True)
class Recognised:
    """A file's dialect, and the number of the column that plays each role.

    Beside the roles that a user can name, there are ``second_id``, for rows without the first,
    ``locus``, an ID that holds the position, and ``allele_a`` and ``allele_b``, one of which is
    the other allele.
    """

    dialect: Dialect
    columns: dict[str, int]
    failures: dict[int, str]


def how_to_name(role: str, column: str | None = "NAME") -> str:
    """The words that tell a user how to set one column."""
    value = "None" if column is None else f'"{column}"'
    return f'columns={{"{role}": {value}}} (--column {role}={column or ""})'


def sample_cells(layout: Layout, column: int) -> list[str]:
    """A column's cells in the first rows, without the missing ones."""
    return [row[column] for row in layout.sample if row[column] not in MISSING]


class _Header:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.analysis = layout, ""
        self.keys = [header_key(re.sub(r" \(copy \d+\)$", "", name)) for name in layout.names]
        self.spellings = [(key, re.sub(r"\d+$", "*", key)) for key in self.keys]
        self.listed = ", ".join(layout.names[:40])

    def find(self, names: str) -> list[int]:
        """The columns with any of these names, the preferred first."""
        wanted = [
            header_key(name.format(self.analysis)) + "*" * name.endswith("*")
            for name in names.split()
        ]
        return [j for name in wanted for j, keys in enumerate(self.spellings) if name in keys]

    def has(self, names: str) -> bool:
        return all(self.find(name) for name in names.split())

    def named_by_user(self, role: str, name: str) -> int:
        if role not in ROLES:
            raise InputError(
                f"columns maps a role to a column of the file, and {role!r} is not a role. "
                f"The roles are {', '.join(ROLES)}."
            )
        if name in self.layout.names:
            return self.layout.names.index(name)
        if self.keys.count(header_key(name)) != 1:
            raise InputError(
                f"{self.layout.path} has no column {name!r}, given for {role}. "
                f"Its columns are {self.listed}."
            )
        return self.keys.index(header_key(name))

    def refuse_twins(self, role: str, column: int) -> None:
        names, cells = self.layout.names, sample_cells(self.layout, column)
        for j, key in enumerate(self.keys):
            if key == self.keys[column] and sample_cells(self.layout, j) != cells:
                raise InputError(
                    f"{self.layout.path} has two columns that could be {role}: {names[column]!r} "
                    f"and {names[j]!r}. Choose one with {how_to_name(role, names[column])}."
                )


def recognise(layout: Layout, overrides: Overrides) -> Recognised:
    """Read a header. ``overrides`` names the column of a role, or None for no column."""
    if layout.sample and len(layout.names) != len(layout.sample[0]):
        raise InputError(
            f"The header of {layout.path} has {len(layout.names)} names, but its rows have "
            f"{len(layout.sample[0])} cells. Give each column one name without spaces."
        )
    header = _Header(layout)
    dialect = next((d for d in DIALECTS if any(map(header.has, d.signatures))), dialects.TABLE)
    overrides = {role: name or None for role, name in overrides.items()}
    given = {
        role: header.named_by_user(role, str(name))
        for role, name in overrides.items()
        if name is not None or role not in ROLES
    }
    if dialect is dialects.PAN_UKB:
        header.analysis = _choose_analysis(header, given)
    found = _find_roles(header, dialect, overrides, given)
    if _is_read_by_order(layout, found | given):
        dialect = dialects.COJO
        found = {role: j for j, role in enumerate(dialects.COJO_ORDER) if role not in overrides}
    columns = found | given
    if dialect is dialects.GWAS_VCF:
        columns |= _vcf_columns(header, given)
    else:
        _require_statistic(header, columns)
    if "effect_allele" not in overrides:
        _require_clear_effect_allele(header, dialect, columns)
    named_by_tool = "other_allele" in dialect.names and "other_allele" in columns
    if "effect_allele" in columns and "other_allele" not in overrides and not named_by_tool:
        columns = _with_allele_pair(header, columns)
    columns |= _find_locus(header, columns, dialect)
    failures = {j: bad for name, bad in dialects.FAILURES.items() for j in header.find(name)}
    return Recognised(dialect, columns, failures)


# Once a user names one of these, a rival that the header offers must not take its place.
_RIVALS = (
    {"z", "t"},
    {"beta", "odds_ratio", "sign"},
    {"p", "log10_p", "ln_p", "chisq"},
    {"n", "n_eff", "half_n_eff"},
    {"eaf", "other_af"},
)
_DISPLACED = {
    "n": {"n_cases", "n_controls"},
    "n_cases": {"n_eff", "half_n_eff"},
    "t": {"se"},
    **{role: {"z", "t"} for role in ("beta", "odds_ratio", "se")},
}


def _find_roles(
    header: _Header, dialect: Dialect, overrides: Overrides, given: dict[str, int]
) -> dict[str, int]:
    settled = set(overrides).union(
        *(rivals for rivals in _RIVALS if rivals & set(given)),
        *(_DISPLACED.get(role, ()) for role in given),
    )
    found: dict[str, int] = {}
    for role, names in {**COMMON_NAMES, **dialect.names}.items():
        taken = [*given.values(), *found.values()]
        free = [j for j in header.find(names) if j not in taken]
        if role in settled or not free:
            continue
        header.refuse_twins(role, free[0])
        found[role] = free[0]
        if role == "variant_id" and len(free) > 1:
            found["second_id"] = free[1]
    if "beta" in found or "odds_ratio" in found or "z" in found:
        found.pop("sign", None)
    return found


def _choose_analysis(header: _Header, given: dict[str, int]) -> str:
    names = header.layout.names
    analyses = [name[5:] for name in names if name.lower().startswith("beta_")]
    if "beta" in given:
        return names[given["beta"]][5:]
    if len(analyses) > 1:
        raise InputError(
            f"{header.layout.path} holds several analyses: {', '.join(analyses)}. Choose the one "
            f"whose ancestry fits the LD panel, with {how_to_name('beta', 'beta_' + analyses[-1])}."
        )
    return analyses[0] if analyses else ""


def _is_read_by_order(layout: Layout, columns: dict[str, int]) -> bool:
    """Whether this is a ``.ma`` file whose names do not contradict COJO's order."""
    order = dialects.COJO_ORDER
    in_place = all(j < len(order) and order[j] == role for role, j in columns.items())
    return ".ma" in layout.path.suffixes[-2:] and len(layout.names) == len(order) and in_place


def _vcf_columns(header: _Header, given: dict[str, int]) -> dict[str, int]:
    layout, start = header.layout, header.find("FORMAT")[0]
    traits = layout.names[start + 1 :]
    if not traits or not any(re.search(r"(?i)\bE[SZ]\b", c) for c in sample_cells(layout, start)):
        raise InputError(
            f"{layout.path} is a VCF without effect sizes (the FORMAT fields ES or EZ). "
            "If it holds genotypes, give it as the LD reference."
        )
    if "sample" not in given and len(traits) > 1:
        raise InputError(
            f"{layout.path} holds several traits: {', '.join(traits[:20])}. "
            f"Choose one with {how_to_name('sample', traits[0])}."
        )
    columns = {"vcf_format": start, "sample": given.get("sample", start + 1)}
    notes = header.find("INFO")[0]
    has_rsid = any("RSID=" in cell for cell in sample_cells(layout, notes))
    return columns | ({"vcf_info": notes} if has_rsid else {})


def _require_statistic(header: _Header, columns: dict[str, int]) -> None:
    roles = set(columns)
    effect, size = roles & {"beta", "odds_ratio"}, roles & {"p", "log10_p", "ln_p", "chisq"}
    if roles & {"z", "t"} or (effect and "se" in roles) or (size and (effect or "sign" in roles)):
        return
    if size:
        lack, roles_wanted = "nothing that gives the direction of the effect", "beta odds_ratio z"
    elif effect:
        lack, roles_wanted = "an effect, but no standard error or p-value", "se p log10_p"
    else:
        lack, roles_wanted = "no header that names a z-score, an effect or a p-value", "z beta se p"
    raise InputError(
        f"{header.layout.path} has {lack}. Its columns are {header.listed}. "
        f"If one of them is {' or '.join(roles_wanted.split())}, name it as in "
        f"{how_to_name(roles_wanted.split()[0])}."
    )


def _require_clear_effect_allele(
    header: _Header, dialect: Dialect, columns: dict[str, int]
) -> None:
    layout = header.layout
    if "effect_allele" in columns:
        numbered = header.keys[columns["effect_allele"]] == "ALLELE1"
        named_by_tool = "effect_allele" in dialect.names or dialect is dialects.COJO
        if not numbered or named_by_tool or header.has("allele0"):
            return
        suspects = header.find("allele1 allele2")
        cause = "METAL gives the effect of the first, and SAIGE of the second"
    else:
        samples = [sample_cells(layout, j) for j in range(len(layout.names))]
        suspects = [
            j
            for j, cells in enumerate(samples)
            if 2 * sum(bool(re.fullmatch("(?i)[ACGT]+", cell)) for cell in cells) > len(cells)
        ]
        cause = "the header does not tell"
        if not suspects or dialect.alleles_in_id:
            return
    raise InputError(
        f"It is not clear whether the effects in {layout.path} are for the allele in "
        f"{' or '.join(layout.names[j] for j in suspects)}: {cause}. Look it up in the study's "
        f"notes, then name the column with {how_to_name('effect_allele')}."
    )


def _with_allele_pair(header: _Header, columns: dict[str, int]) -> dict[str, int]:
    """Where no column is plainly the other allele, use the two columns that hold both."""
    effect, other = columns["effect_allele"], columns.get("other_allele")
    pairs = [
        (header.find(a)[0], header.find(b)[0])
        for a, b in dialects.ALLELE_PAIRS
        if header.has(f"{a} {b}")
    ]
    for pair in pairs:
        if effect in pair:
            return columns | {"other_allele": pair[pair[0] == effect]}
    pair_of_other = [pair for pair in pairs if other is None or other in pair]
    if not pair_of_other:
        return columns
    columns = {role: j for role, j in columns.items() if role != "other_allele"}
    return columns | dict(zip(("allele_a", "allele_b"), pair_of_other[0], strict=True))


def _find_locus(header: _Header, columns: dict[str, int], dialect: Dialect) -> dict[str, int]:
    """The column of IDs such as ``22:16871137:G:A``, if the positions are nowhere else."""
    if "pos" in columns and "chrom" in columns and not dialect.alleles_in_id:
        return {}
    for role in ("pos", "variant_id", "second_id"):
        cells = sample_cells(header.layout, columns[role]) if role in columns else []
        if any(re.match(LOCUS, cell) for cell in cells):
            return {"locus": columns[role]}
    return {}
