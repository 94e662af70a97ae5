"""The tables of catalogues, of their records (rows), of the links from records to pictures, and of embedded fields."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np
import pyarrow
import pyarrow.json

from sfumato.arrays import Integers
from sfumato.catalogue.table import Record
from sfumato.store.database import FETCH_BATCH_SIZE, Database, fetch_scalar

# The column header for each role, such as "artist" or "date".
Roles = dict[str, str]


class CatalogueRow(NamedTuple):
    """One sheet of a catalogue file, or one IIIF manifest.

    Attributes:
        id: The catalogue id, or None to have one assigned on insertion.
        source: The path or URL.
        sheet: The name of the sheet within a workbook.
        columns: The column headers.
        roles: The header for each role.
        role_overrides: The roles that the user assigned explicitly.
        fields: The fields of a work that the records fill.
    """

    id: int | None
    source: str
    sheet: str
    columns: list[str]
    roles: Roles
    role_overrides: Roles
    fields: list[str]


class RecordRow(NamedTuple):
    """One row of a catalogue.

    Attributes:
        id: The record id.
        catalogue_id: The catalogue that contains it.
        line_number: The row number in the source.
        file_names: The text of the cell that names its files.
        cells: The values by column header.
        problem: Why the automatic join to pictures failed, or None.
    """

    id: int
    catalogue_id: int
    line_number: int
    file_names: str
    cells: dict[str, str]
    problem: str | None


class RecordLink(NamedTuple):
    """The association of a record with a picture.

    Attributes:
        record_id: The record.
        picture_id: The picture.
        path: The file that the record named when it was joined.
        decision_id: The decision that made a manual match, or None for an automatic one.
    """

    record_id: int
    picture_id: int
    path: str = ""
    decision_id: int | None = None


# A record is unjoined if its automatic join failed and it has no manual match.
_IS_UNJOINED = "problem NOT NULL AND id NOT IN (SELECT record_id FROM links WHERE decision_id NOT NULL)"
# This selects the links between the records of catalogue ?1 and picture ?2.
_IS_CATALOGUE_PICTURE_LINK = "picture_id = ?2 AND (SELECT catalogue_id FROM records WHERE id = record_id) = ?1"


def read_catalogues(database: Database) -> list[CatalogueRow]:
    """Return every catalogue, oldest first."""
    rows = database.execute("SELECT * FROM catalogues ORDER BY id")
    return [
        CatalogueRow(
            catalogue_id,
            source,
            sheet,
            json.loads(columns),
            json.loads(roles),
            json.loads(overrides),
            json.loads(fields),
        )
        for catalogue_id, source, sheet, columns, roles, overrides, fields in rows
    ]


def insert_catalogue(database: Database, catalogue: CatalogueRow) -> int:
    """Store `catalogue` without any records, and return its id."""
    return fetch_scalar(
        database,
        "INSERT INTO catalogues VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
        catalogue.id,
        catalogue.source,
        catalogue.sheet,
        json.dumps(catalogue.columns),
        json.dumps(catalogue.roles),
        json.dumps(catalogue.role_overrides),
        json.dumps(catalogue.fields),
    )


def delete_catalogue(database: Database, source: str) -> bool:
    """Delete every sheet of `source` with its records and links, and return whether there was any."""
    cursor = database.execute("DELETE FROM catalogues WHERE source = ?", [source])
    return cursor.rowcount > 0


def update_catalogue_source(database: Database, old_source: str, new_source: str) -> None:
    """Change the path or URL of a catalogue. A sheet whose name `new_source` already has keeps `old_source`."""
    database.execute("UPDATE OR IGNORE catalogues SET source = ? WHERE source = ?", [new_source, old_source])


def count_records(database: Database) -> dict[int | None, tuple[int, int]]:
    """Return the number of records and the number of unjoined records, by id, of each catalogue that has records."""
    query = f"SELECT catalogue_id, count(*), sum({_IS_UNJOINED}) FROM records GROUP BY catalogue_id"
    return {
        catalogue_id: (record_count, unjoined_count)
        for catalogue_id, record_count, unjoined_count in database.execute(query)
    }


def _select_records(database: Database, condition: str, *parameters: object) -> list[RecordRow]:
    """Return the records that satisfy the SQL `condition`, ordered by id."""
    query = f"SELECT id, catalogue_id, line, names, cells, problem FROM records WHERE {condition} ORDER BY id"
    return [
        RecordRow(record_id, catalogue_id, line_number, file_names, json.loads(cells_json), problem)
        for record_id, catalogue_id, line_number, file_names, cells_json, problem in database.execute(query, parameters)
    ]


def read_records(database: Database, catalogue_id: int | None) -> list[RecordRow]:
    """Return the records of a catalogue in their original order. A `catalogue_id` of None has none."""
    return _select_records(database, "catalogue_id = ?", catalogue_id)


def list_unjoined_records(database: Database, record_id: int | None = None) -> list[RecordRow]:
    """Return the records whose automatic join failed and that have no manual match, or only `record_id` among them."""
    # The id is bound as text, because an integer beyond 64 bits would raise OverflowError.
    id_parameter = None if record_id is None else str(record_id)
    return _select_records(database, f"{_IS_UNJOINED} AND (?1 IS NULL OR id = ?1)", id_parameter)


def insert_record(database: Database, catalogue_id: int, record: Record, problem: str | None) -> int:
    """Append `record` to a catalogue, and return its id. `problem` is why its automatic join failed, or None."""
    parameters = (
        catalogue_id,
        record.line_number,
        record.file_names,
        _serialize_mapping(record.cells),
        problem,
        _serialize_mapping(record.fields),
        _serialize_mapping(record.picture_labels) if record.picture_labels else None,
    )
    record_id = database.execute("INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", parameters).lastrowid
    # `lastrowid` is None only before a cursor's first insertion.
    return cast("int", record_id)


def _serialize_mapping(mapping: Mapping[str, str]) -> str:
    """Return `mapping` as a JSON object on one line, without escaping non-ASCII characters."""
    return json.dumps(mapping, ensure_ascii=False)


def update_record_fields(database: Database, catalogue: CatalogueRow, fields: Iterable[Mapping[str, str]]) -> None:
    """Store the roles and field names of `catalogue`, and `fields`, which has the values of each record in order."""
    database.execute(
        "UPDATE catalogues SET roles = ?, chosen = ?, fields = ? WHERE id = ?",
        [json.dumps(catalogue.roles), json.dumps(catalogue.role_overrides), json.dumps(catalogue.fields), catalogue.id],
    )
    id_rows = database.execute("SELECT id FROM records WHERE catalogue_id = ? ORDER BY id", [catalogue.id]).fetchall()
    parameters = [
        (_serialize_mapping(record_fields), record_id)
        for record_fields, (record_id,) in zip(fields, id_rows, strict=True)
    ]
    database.executemany("UPDATE records SET fields = ? WHERE id = ?", parameters)


def list_picture_captions(database: Database) -> list[tuple[dict[str, str], dict[str, int]]]:
    """Return, for each linked record that has picture captions, the captions by file name and picture ids by path."""
    query = """SELECT labels, json_group_object(path, picture_id) FROM records JOIN links ON id = record_id
        WHERE labels NOT NULL GROUP BY id ORDER BY id"""
    return [(json.loads(labels_json), json.loads(ids_json)) for labels_json, ids_json in database.execute(query)]


def list_pending_embedded_metadata(database: Database) -> list[tuple[str, str]]:
    """Return the content hash and path of each readable picture with no record whose embedded fields are unread."""
    query = """SELECT hash, path FROM pictures JOIN files ON id = picture_id WHERE problem IS NULL
        AND id NOT IN (SELECT picture_id FROM links) AND hash NOT IN (SELECT hash FROM embedded)"""
    return database.execute(query).fetchall()


def write_embedded_fields(database: Database, fields_by_content_hash: Mapping[str, Mapping[str, str]]) -> None:
    """Store the embedded fields of each content. One without fields also gets a row, so that it is not read again."""
    rows = [
        (content_hash, _serialize_mapping(fields) if fields else None)
        for content_hash, fields in fields_by_content_hash.items()
    ]
    database.executemany("REPLACE INTO embedded VALUES (?, ?)", rows)


def read_embedded_fields(database: Database) -> dict[int, dict[str, str]]:
    """Return, by picture id, the embedded fields of each picture that has some and has no record."""
    query = """SELECT id, fields FROM embedded JOIN pictures USING (hash)
        WHERE fields NOT NULL AND id NOT IN (SELECT picture_id FROM links)"""
    return {picture_id: json.loads(fields_json) for picture_id, fields_json in database.execute(query)}


def write_record_problem(database: Database, record_id: int, problem: str | None) -> None:
    """Set why the automatic join of a record failed, or clear that with None."""
    database.execute("UPDATE records SET problem = ? WHERE id = ?", [problem, record_id])


def read_links(database: Database, catalogue_id: int | None) -> list[RecordLink]:
    """Return the links of the records in a catalogue. A `catalogue_id` of None has none."""
    query = "SELECT links.* FROM records JOIN links ON id = record_id WHERE catalogue_id = ?"
    return list(map(RecordLink._make, database.execute(query, [catalogue_id])))


def write_links(database: Database, links: Iterable[RecordLink]) -> None:
    """Store `links`. An existing link between the same record and picture is kept unchanged."""
    database.executemany("INSERT OR IGNORE INTO links VALUES (?, ?, ?, ?)", links)


def is_manually_matched(database: Database, catalogue_id: int, picture_id: int) -> bool:
    """Return whether a decision links `picture_id` to a record of `catalogue_id`."""
    query = f"SELECT max(decision_id) FROM links WHERE {_IS_CATALOGUE_PICTURE_LINK}"
    return bool(fetch_scalar(database, query, catalogue_id, picture_id))


def unlink_picture(database: Database, catalogue_id: int, picture_id: int, problem: str) -> None:
    """Delete the links between `picture_id` and the records of `catalogue_id`, and give those records `problem`."""
    statement = f"DELETE FROM links WHERE {_IS_CATALOGUE_PICTURE_LINK} RETURNING record_id"
    for (record_id,) in database.execute(statement, [catalogue_id, picture_id]).fetchall():
        write_record_problem(database, record_id, problem)


def read_applied_match_ids(database: Database) -> set[int]:
    """Return the ids of the match decisions that have a link."""
    rows = database.execute("SELECT decision_id FROM links WHERE decision_id NOT NULL")
    return {decision_id for (decision_id,) in rows}


def read_sources_by_picture(database: Database) -> dict[int, set[str]]:
    """Return, by picture id, the sources of the catalogues that are linked to it. Any other id maps to an empty set."""
    query = """SELECT picture_id, source FROM links JOIN records ON records.id = record_id
        JOIN catalogues ON catalogues.id = catalogue_id"""
    sources_by_picture_id = defaultdict(set)
    for picture_id, source in database.execute(query):
        sources_by_picture_id[picture_id].add(source)
    return sources_by_picture_id


def read_shared_record_pairs(database: Database) -> Integers:
    """Pair each picture id of a multi-picture record with that record's lowest, in an array of shape (n, 2)."""
    query = """SELECT picture_id, first FROM links
        JOIN (SELECT record_id, min(picture_id) AS first FROM links GROUP BY record_id HAVING count(*) > 1)
        USING (record_id)"""
    return np.array(database.execute(query).fetchall(), int).reshape(-1, 2)


def read_unlinked_pictures(database: Database) -> dict[int, str | None]:
    """Return, by id, the path of each picture that has no record. It is None if the picture is removed or has none."""
    query = """SELECT id, iif(removal IS NULL, path, NULL) FROM pictures LEFT JOIN files ON id = picture_id
        WHERE id NOT IN (SELECT picture_id FROM links) ORDER BY id"""
    return dict(database.execute(query))


def list_stale_links(database: Database) -> list[tuple[int, str, str]]:
    """Return each active picture whose record names a file that contains a different picture, not a copy.

    Returns:
        Tuples of the picture id, the picture's current path, and the path that the record names.
    """
    query = """SELECT DISTINCT id, own.path, named.path FROM links JOIN files AS named USING (path)
        JOIN files AS own ON own.picture_id = links.picture_id JOIN pictures ON id = own.picture_id
        WHERE named.picture_id != links.picture_id AND removal IS NULL
        AND look != (SELECT look FROM pictures WHERE id = named.picture_id)"""
    return database.execute(query).fetchall()


def read_linked_values(database: Database, catalogue: CatalogueRow) -> tuple[Integers, pyarrow.Table, pyarrow.Table]:
    """Return the picture id, the record's cells and the record's fields for each link of `catalogue`, in record order.

    The two tables have one row for each link, and a string column for each of `catalogue.columns` and
    `catalogue.fields` respectively.
    """
    query = """SELECT picture_id, CAST(cells AS BLOB), CAST(fields AS BLOB) FROM records JOIN links ON id = record_id
        WHERE catalogue_id = ? ORDER BY id"""
    cell_schema = _build_string_schema(catalogue.columns)
    field_schema = _build_string_schema(catalogue.fields)
    picture_ids: list[int] = []
    cell_tables = [cell_schema.empty_table()]
    field_tables = [field_schema.empty_table()]
    cursor = database.execute(query, [catalogue.id])
    while rows := cursor.fetchmany(FETCH_BATCH_SIZE):
        batch_picture_ids, cell_objects, field_objects = zip(*rows, strict=True)
        picture_ids += batch_picture_ids
        cell_tables.append(_parse_json_objects(cell_objects, cell_schema))
        field_tables.append(_parse_json_objects(field_objects, field_schema))
    return np.array(picture_ids, np.int64), pyarrow.concat_tables(cell_tables), pyarrow.concat_tables(field_tables)


def _build_string_schema(column_names: Iterable[str]) -> pyarrow.Schema:
    """Return an Arrow schema in which each of `column_names` has the type `large_string`."""
    return pyarrow.schema([(name, pyarrow.large_string()) for name in column_names])


def _parse_json_objects(json_objects: Sequence[bytes], schema: pyarrow.Schema) -> pyarrow.Table:
    """Parse UTF-8 JSON objects into a table with one row for each."""
    json_lines = b"\n".join(json_objects)
    # Arrow fails on an object that is larger than a block, so the whole input is one block.
    read_options = pyarrow.json.ReadOptions(block_size=len(json_lines) + 1)
    parse_options = pyarrow.json.ParseOptions(explicit_schema=schema)
    return pyarrow.json.read_json(pyarrow.BufferReader(json_lines), read_options, parse_options)
