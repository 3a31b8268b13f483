import os

import numpy as np
import pytest

from sklearn_gwas.core.runner import run_blocks


def where(task):
    return task, os.getpid()


@pytest.mark.parametrize(("variants", "elsewhere"), [(20_000, False), (5_000_000, True)])
def test_only_large_jobs_go_to_processes_and_all_keep_their_order(variants, elsewhere):
    done = run_blocks(where, range(1_001), n_jobs=2, variants_on_disk=variants)
    tasks, processes = np.array(list(done)).T
    assert tasks.tolist() == list(range(1_001))
    assert ((processes != os.getpid()) == elsewhere).all()
