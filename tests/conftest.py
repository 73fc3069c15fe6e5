import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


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
    """Audits that draw and train less than users' do, and are otherwise the same."""
    from occamlab.workflows import bounding, prior_survey, rank_survey, trial

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prior_survey, "_SAMPLES", 2**17)
        patch.setattr(prior_survey, "_TORCH_WORK", 1e8)
        patch.setattr(rank_survey, "_DRAWS", 100)
        patch.setattr(bounding, "_CLOSED_FORM_ROWS", 500)
        patch.setattr(bounding, "_MONTE_CARLO_ROWS", ((float("inf"), 150),))
        patch.setattr(trial, "_MOST_STEPS", 30)
        yield
