import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
os.environ["OCCAMLAB_FEATURE_CACHE_MB"] = "0"  # tests leave nothing in the user's cache


@pytest.fixture(scope="session")
def unavailable():
    """Call with a reason when something outside the checkout is missing: only CI insists on it."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def real_data(unavailable):
    """The folder of real data sets, which are not part of the project."""
    beside_checkout = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("OCCAMLAB_TEST_DATA", beside_checkout))
    if not folder.is_dir():
        unavailable(f"needs real data sets in {folder} (or set OCCAMLAB_TEST_DATA)")
    return folder


@pytest.fixture(scope="session")
def small_effort():
    """For `effort=`: fewer draws and steps than any that users can name."""
    from occamlab.workflows.effort import EFFORTS

    steps = {"trial_steps": 30, "forecast_steps": 30}
    return replace(EFFORTS["quick"], **steps, prior_samples=2**12, rank_samples=30)


@pytest.fixture(scope="session")
def theory_effort(small_effort):
    """As small, but the audit goes on to the prior, the phase and the features."""
    return replace(small_effort, name="standard")
