import pytest

from tests.agent.sites import Site


@pytest.fixture
def site(embedded, tmp_path):
    return Site(embedded, tmp_path)
