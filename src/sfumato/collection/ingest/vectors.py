"""Import a user's own vectors as a space."""

from pathlib import Path

import numpy as np
import pandas as pd

from sfumato.arrays import Floats
from sfumato.catalogue.headers import find_role_columns
from sfumato.catalogue.joining import FileIndex
from sfumato.catalogue.readers import read_catalogue
from sfumato.catalogue.table import find_column
from sfumato.collection.model.image_table import ImageTable
from sfumato.collection.model.models import resolve_model_output_directory
from sfumato.collection.model.snapshot import Snapshot
from sfumato.errors import SfumatoError
from sfumato.pictures.discovery import PathLike
from sfumato.store.database import write_transaction
from sfumato.store.output_files import require_suffix
from sfumato.store.spaces import VECTOR_DTYPE, write_imported_vectors

VECTOR_FILE_SUFFIXES = (".parquet", ".npy")


def get_ids_path(vectors_path: Path) -> Path:
    """Return the path of the CSV file that identifies the rows of a .npy file, which holds only numbers."""
    return vectors_path.with_suffix(".ids.csv")


def import_vectors(snapshot: Snapshot, path: PathLike, space_name: str) -> int:
    """Store the vectors in a Parquet or .npy file as the space `space_name`, and return their number.

    Raises:
        SfumatoError: If the name is unavailable, the file is invalid, or its rows do not identify distinct pictures.
    """
    resolve_model_output_directory(snapshot.collection_directory, space_name, "imported")  # Validates the name.
    vectors_path = require_suffix(path, VECTOR_FILE_SUFFIXES)
    identifiers, vectors = _read_vector_file(vectors_path)
    picture_ids = _resolve_picture_ids(identifiers, snapshot.images, vectors_path)
    if len(set(picture_ids)) < len(picture_ids):
        raise SfumatoError(f"{vectors_path} names a picture twice.", "Keep one row for each.")
    with write_transaction(snapshot.collection_directory) as database:
        write_imported_vectors(database, space_name, picture_ids, vectors)
    return len(picture_ids)


def _read_vector_file(path: Path) -> tuple[pd.DataFrame, Floats]:
    """Return the table that identifies the rows, and the `(rows, dimension)` matrix of vectors."""
    try:
        if path.suffix.lower() == ".npy":
            identifiers = pd.DataFrame(read_catalogue(get_ids_path(path))[0].rows)
            vectors = np.load(path).astype(VECTOR_DTYPE)
        else:
            identifiers = pd.read_parquet(path)
            vectors = np.stack(identifiers["vector"].tolist()).astype(VECTOR_DTYPE)
    except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
        raise SfumatoError(
            f"{path} cannot be read ({error}).",
            f"Give Parquet with a `vector` column, or .npy with {get_ids_path(path).name} beside it.",
        ) from error
    if vectors.ndim != 2 or not vectors.size or len(vectors) != len(identifiers):
        raise SfumatoError(
            f"{path} must hold one row of numbers for each of its {len(identifiers)} names, got shape {vectors.shape}."
        )
    if not np.isfinite(vectors).all():
        raise SfumatoError(f"{path} must hold only finite numbers, got NaN or infinity.")
    return identifiers, vectors


def _resolve_picture_ids(identifiers: pd.DataFrame, images: ImageTable, path: Path) -> list[int]:
    """Return the picture id of each row. A file column is preferred, since ids differ between collections."""
    ids_by_path = dict(zip(images.frame["path"], images.frame["picture_id"].tolist(), strict=True))
    columns = [str(name) for name in identifiers.columns]
    if file_columns := find_role_columns("file", columns):
        file_index = FileIndex(ids_by_path)
        cells = identifiers[file_columns[0]].fillna("").astype(str).tolist()
        matches = [file_index.match_cell(cell) for cell in cells]
        picture_ids = [ids_by_path[match.paths[0]] if len(match.paths) == 1 else None for match in matches]
    elif id_column := find_column("picture_id", columns):
        ids_by_text = {str(picture_id): picture_id for picture_id in ids_by_path.values()}
        cells = identifiers[id_column].astype(str).tolist()
        picture_ids = [ids_by_text.get(cell) for cell in cells]
    else:
        raise SfumatoError(f"{path} does not say which picture each row is.", "Add a `path` or `picture_id` column.")
    if None in picture_ids:
        first_cell = cells[picture_ids.index(None)]
        raise SfumatoError(
            f"{path}: {first_cell!r} is not one picture in the collection, like {picture_ids.count(None)} rows in all.",
            "Add those pictures, or drop the rows.",
        )
    return [picture_id for picture_id in picture_ids if picture_id is not None]
