import pytest

from tests.support.cluster import Cluster


@pytest.fixture(scope="package")
def cluster():
    import psycopg

    with Cluster() as it:
        # Each restart would otherwise wait for every new database's files to reach the disk.
        with psycopg.connect(it.deployment()["store"], autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET fsync = off")
            connection.execute("SELECT pg_reload_conf()")
        yield it
