"""Load the database migrations from `migrations/NNNN_name.sql`.

A database's `user_version` is the number of migrations that it has had. To change the schema, add the next numbered
file and update `migrations/current_schema.sql`. Never change the statements of a released migration.

A migration is split into statements at each semicolon that ends a line, so a trigger's body must stay on the same
line as its `END`.
"""

from pathlib import Path

MIGRATIONS_DIRECTORY = Path(__file__).with_name("migrations")
MIGRATIONS = tuple(path.read_text(encoding="utf-8") for path in sorted(MIGRATIONS_DIRECTORY.glob("[0-9]*.sql")))
