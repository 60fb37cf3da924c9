import uuid

import pytest

from tests.support.databases import Postgres
from vagus.config.secrets import Secrets
from vagus.store.store import Store


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def schemas(postgres):
    """Makes empty schemas, which are far cheaper to make and delete than databases."""
    import psycopg

    database = postgres.new_database()

    def new_schema(name):
        with psycopg.connect(database) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{database}?connect_timeout=60&options=-csearch_path%3D{name}"

    return new_schema


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.full)])
def url(request, tmp_path):
    """An empty database. Every test that takes it runs on both engines."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/vagus.db"
    return request.getfixturevalue("schemas")(f"test_{uuid.uuid4().hex}")


@pytest.fixture
async def store(url):
    async with await Store.open(url, Secrets(["s3cret-value"])) as opened:
        yield opened


@pytest.fixture
async def other(url, store):
    """The same store, as another process would have it."""
    async with await Store.open(url, Secrets()) as opened:
        yield opened
