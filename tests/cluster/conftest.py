import pytest

from tests.cluster import nodes


@pytest.fixture
def ray_home(tmp_path):
    with nodes.ray_home(tmp_path):
        yield


@pytest.fixture
def cluster(ray_home):
    with nodes.head() as head:
        yield head
