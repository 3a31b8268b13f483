"""Open whatever names an LD reference."""

from pathlib import Path
from typing import Any

from sklearn_gwas.core.arrays import FilePath
from sklearn_gwas.data.panel import LDPanel


def load_panel(path: FilePath, **options: Any) -> LDPanel:
    """The panel of a saved folder or of genotypes. Options that are None are not passed on."""
    if Path(path).is_dir():
        return LDPanel.open(path)
    return LDPanel.from_genotypes(path, **{k: v for k, v in options.items() if v is not None})
