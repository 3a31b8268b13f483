import textwrap

import pytest

from sklearn_gwas.io.sumstats import read_sumstats


@pytest.fixture
def saved(tmp_path):
    def save(text, name="study.txt"):
        path = tmp_path / name
        path.write_bytes(textwrap.dedent(text).lstrip("\n").encode())
        return path

    return save


@pytest.fixture
def read(saved):
    return lambda text, name="study.txt", **options: read_sumstats(saved(text, name), **options)
