import pytest

from tests.support.cluster import Cluster


@pytest.fixture(scope="package")
def cluster():
    with Cluster() as it:
        yield it
