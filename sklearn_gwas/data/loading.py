"""Open whatever names an LD reference."""

from inspect import signature
from typing import Any

from sklearn_gwas.core.errors import InputError
from sklearn_gwas.data.panel import LDPanel
from sklearn_gwas.data.store import MANIFEST, is_panel_folder
from sklearn_gwas.io.filesets import FileSet, as_paths
from sklearn_gwas.io.genotypes import genotype_files
from sklearn_gwas.io.ld_files import matrix_files

_BUILDERS = {"genotypes": LDPanel.from_genotypes, "an LD matrix": LDPanel.from_matrix}


def load_panel(path: FileSet, **options: Any) -> LDPanel:
    """The panel of a saved folder, of genotypes or of LD matrices.

    ``options`` are those of `LDPanel.from_genotypes` and `LDPanel.from_matrix`. One that is None
    or at its default counts as not given; any other that does not apply is refused.
    """
    known = {
        name: parameter.default
        for build in _BUILDERS.values()
        for name, parameter in signature(build).parameters.items()  # type: ignore[arg-type]
    }
    if unknown := options.keys() - known.keys():
        raise TypeError(f"load_panel() has no option {min(unknown)!r}")
    given = {
        name: value
        for name, value in options.items()
        if value is not None and (known[name] is None or value != known[name])
    }
    paths = as_paths(path)
    if not paths:
        raise InputError("No LD reference was given.")
    first = paths[0].parent if paths[0].name == MANIFEST else paths[0]
    if is_panel_folder(first):
        if len(paths) > 1:
            raise InputError(f"{first} is a saved panel, which cannot be joined with other files.")
        panel = LDPanel.open(first)
        met = {"in_sample": panel.in_sample, "n_samples": panel.n_samples}
        idle = [k for k, v in given.items() if k != "n_jobs" and not (k in met and met[k] == v)]
        _refuse(idle, f"{first} is a saved panel", "Give it when you build the panel.")
        return panel
    is_matrix = not genotype_files(first) and ("variants" in given or bool(matrix_files(first)))
    kind = "an LD matrix" if is_matrix else "genotypes"
    build: Any = _BUILDERS[kind]
    idle = [name for name in given if name not in signature(build).parameters]
    if not is_matrix and first.exists() and not genotype_files(first) and first.suffix != ".zst":
        raise InputError(
            f"{first} is not a saved panel, genotypes (.bed, .pgen, .vcf.gz, .bcf, .bgen) or LD "
            "(.ld, .vcor, .vcor1, .npz, .hdf5, .h5). If it is a bare matrix, give a table of its "
            "variants (variants=, --variants)."
        )
    if is_matrix or genotype_files(first):
        _refuse(idle, f"{first} holds {kind}", "Leave it out.")
    return build(paths, **{name: value for name, value in given.items() if name not in idle})


def _refuse(idle: list[str], finding: str, remedy: str) -> None:
    if idle:
        flag = idle[0].replace("_", "-")
        raise InputError(f"{finding}, to which {idle[0]} (--{flag}) does not apply. {remedy}")
