import inspect

import pytest

import sklearn_gwas as sg
from sklearn_gwas import datasets, plot


@pytest.mark.parametrize("module", [sg, datasets, plot])
def test_public_signatures_name_only_what_is_imported(module):
    """Editors and notebooks evaluate the annotations, which Python itself leaves for later."""
    functions = [getattr(module, name) for name in module.__all__]
    functions += [f for c in functions if inspect.isclass(c) for f in vars(c).values()]
    signatures = [inspect.signature(f) for f in functions if inspect.isfunction(f)]
    assert signatures
