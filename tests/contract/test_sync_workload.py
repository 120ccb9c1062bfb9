"""One short run of the import model test on each profile."""

import pytest

from tests.importing.test_sync_model import STORE_SETTINGS, Simulation

pytestmark = pytest.mark.slow


def test_store_matches_sync_model(profile, tmp_path):
    with profile.open_temporary_store(**STORE_SETTINGS) as store:
        Simulation(store, tmp_path, seed=100).run_steps(50)
