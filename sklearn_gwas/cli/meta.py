"""``sklearn-gwas meta``."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import Parameter

from sklearn_gwas.cli.options import Out, Reading
from sklearn_gwas.cli.output import Outcome, Run
from sklearn_gwas.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from sklearn_gwas.data.meta import MetaAnalysis

_MOST_STUDIES_SHOWN = 12
_NAME_THE_STUDY = "In a meta-analysis, an option's value starts with its file's name or number"


@Parameter(name="*", group="Summary statistics")
@dataclass(frozen=True, kw_only=True)
class StudyReading:
    """The options of `Reading`, each for one study: what mends one file would spoil another.

    Parameters
    ----------
    n
        STUDY:N gives the sample size of one study. STUDY is its file's name, or its number from 1.
        Each of these options can be repeated.
    n_cases
        STUDY:N. With --n-controls, gives the effective sample size.
    n_controls
        STUDY:N. See --n-cases.
    column
        STUDY:ROLE=NAME names a column, as in 2:effect_allele=A2.
    test_rows
        STUDY:TEST gives the rows to keep by their TEST column.
    alleles
        STUDY:FILE gives the .frq or .bim file with the alleles of a file that has none.
    """

    n: tuple[str, ...] = ()
    n_cases: tuple[str, ...] = ()
    n_controls: tuple[str, ...] = ()
    column: tuple[str, ...] = ()
    test_rows: tuple[str, ...] = ()
    alleles: tuple[str, ...] = ()

    def by_study(self, paths: list[Path]) -> list[Reading]:
        """How to read each file."""
        options: list[dict[str, Any]] = [{} for _ in paths]
        for name, texts in vars(self).items():
            for text in texts:
                flag = f"--{name.replace('_', '-')}"
                study, colon, value = text.partition(":")
                own = [k for k, p in enumerate(paths) if study in (str(k + 1), str(p), p.name)]
                if not colon or len(own) != 1:
                    raise InputError(
                        f"{flag} {text} does not name one of the studies. {_NAME_THE_STUDY}, "
                        f"as in {flag} {len(paths)}:{value or text}"
                    )
                given = options[own[0]]
                if name == "column":
                    given[name] = (*given.get(name, ()), value)
                    continue
                try:
                    given[name] = {"test_rows": str, "alleles": Path}.get(name, float)(value)
                except ValueError as error:
                    raise InputError(f"{flag} takes a plain number; got {value!r}.") from error
        return [Reading(**given) for given in options]


def meta(
    sumstats: list[Path],
    /,
    *,
    out: Out,
    independent: bool = False,
    threshold: float = 1.96,
    min_info: float = 0.6,
    reading: StudyReading = StudyReading(),
) -> None:
    """Combine studies of one trait that may share people.

    Parameters
    ----------
    sumstats
        Summary statistics, one file a study.
    independent
        No person is in two studies. By default the overlap is estimated.
    threshold
        The overlap is estimated from the variants with |z| up to this.
    min_info
        Leave out a study's variants with a lower imputation quality.
    """
    run = Run("meta", locals())
    if len(sumstats) < 2:
        raise InputError("A meta-analysis needs the files of two studies or more.")
    readings = reading.by_study(sumstats)
    from sklearn_gwas.data.meta import MetaAnalysis

    names = [path.name for path in sumstats]
    names = [f"{name} ({k})" if names.count(name) > 1 else name for k, name in enumerate(names, 1)]
    tables = {name: _read(readings[k], sumstats[k], k + 1) for k, name in enumerate(names)}
    correlation = "independent" if independent else "estimate"
    model = MetaAnalysis(correlation, threshold=threshold, min_info=min_info).fit(tables)
    notes = [note for table in tables.values() for note in table.attrs["notes"]]
    run.finish(_outcome(model, notes))


def _read(reading: Reading, path: Path, number: int) -> pd.DataFrame:
    try:
        table = reading.read(path)
    except InputError as error:
        if "--column" not in str(error):
            raise
        raise InputError(f"{error} {_NAME_THE_STUDY}: --column {number}:ROLE=NAME") from error
    if table["n"].isna().all():
        raise InputError(
            f"{path} has no sample size. Give it with --n {number}:SIZE, or with "
            f"--n-cases {number}:CASES --n-controls {number}:CONTROLS"
        )
    return table


def _outcome(model: MetaAnalysis, notes: list[str]) -> Outcome:
    import pandas as pd

    studies = model.studies_
    correlation = pd.DataFrame(model.correlation_, studies["study"], studies["study"].tolist())
    shown = studies.set_axis(range(1, len(studies) + 1))
    shown = shown.assign(n=shown["n"].round().astype(int))
    if len(shown) <= _MOST_STUDIES_SHOWN:
        shown = shown.assign(**{f"r with {k}": model.correlation_[k - 1] for k in shown.index})
    lines = [
        *notes,
        shown.to_string(float_format="{:.3f}".format),
        *model.sumstats_.attrs["notes"],
        f"Combined {len(model.sumstats_):,} variants; {len(model.dropped_):,} rows were not used.",
    ]
    tables = {
        "meta.tsv.gz": model.sumstats_,
        "studies.tsv": studies,
        "correlation.tsv": correlation.reset_index(allow_duplicates=True),
        "dropped.tsv.gz": model.dropped_,
    }
    return Outcome(lines, tables, [model])
