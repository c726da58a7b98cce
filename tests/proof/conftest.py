import pytest

from tests.proof.bench import Bench


@pytest.fixture
def bench(tmp_path, tools):
    """Makes a repository of the given files, ready for a goal."""
    return lambda files, *mode, **options: Bench(tmp_path, tools, files, *mode, **options)
