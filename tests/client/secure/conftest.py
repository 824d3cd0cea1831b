import pytest

from tests.support.mock_coordinator import UPDATE, MockCoordinator


@pytest.fixture(scope="module")
def mock():
    with MockCoordinator() as coordinator:
        yield coordinator


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def take_part(mock, state):
    """Has oslo answer the mock's task with a new client, and returns its receipt once the round has ended."""

    def take_part(**options):
        with mock.client(state, **options) as client:
            return client.next_task("study").submit(UPDATE, examples=1, metrics={"loss": 0.5})

    return take_part
