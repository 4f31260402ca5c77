import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _own_environment(tmp_path_factory):
    """The user's cache and d4r's variables must not decide a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PTX_INSPECT_CACHE", str(tmp_path_factory.mktemp("cache")))
        for name in [name for name in os.environ if name.startswith("D4R_")]:
            patch.delenv(name)
        yield
