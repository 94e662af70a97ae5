"""The documented schema must equal the schema of every new or migrated database."""

import contextlib
import re
import shutil
import sqlite3
from pathlib import Path

import pytest

from sfumato import Collection
from sfumato.store.schema import MIGRATIONS, MIGRATIONS_DIRECTORY

FIXTURES = Path(__file__).parents[1] / "fixtures"


def normalize_sql(statement):
    """Drop comments, whitespace and the case of everything but string literals."""
    tokens = re.findall(r"--.*|'[^']*'|\w+|\S", statement)
    return " ".join(token if token[0] == "'" else token.lower() for token in tokens if not token.startswith("--"))


def read_schema(database):
    rows = database.execute("SELECT name, sql FROM sqlite_schema WHERE sql NOT NULL")
    return {name: normalize_sql(statement) for name, statement in rows}


def read_collection_schema(collection):
    with contextlib.closing(sqlite3.connect(collection.path / "collection.sqlite")) as database:
        return read_schema(database)


@pytest.fixture
def documented_schema():
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.executescript((MIGRATIONS_DIRECTORY / "current_schema.sql").read_text(encoding="utf-8"))
        return read_schema(database)


def test_new_database_has_the_documented_schema(tmp_path, documented_schema):
    collection = Collection(tmp_path / "new")
    collection.create()
    assert read_collection_schema(collection) == documented_schema


@pytest.mark.parametrize("fixture_name", ["collection-2", "collection-2-curated", "collection-3-curated"])
def test_released_database_migrates_to_the_documented_schema(fixture_name, tmp_path, documented_schema):
    collection = Collection(shutil.copytree(FIXTURES / fixture_name, tmp_path / fixture_name))
    collection.revision()  # Any read runs the pending migrations.
    assert read_collection_schema(collection) == documented_schema


def test_migrations_are_numbered_consecutively():
    names = sorted(path.name for path in MIGRATIONS_DIRECTORY.glob("*.sql") if path.name != "current_schema.sql")
    assert [name[:5] for name in names] == [f"{number:04}_" for number in range(1, len(MIGRATIONS) + 1)]
