"""Export of the vectors of a space to a Parquet or .npy file."""

from pathlib import Path

import numpy as np
import pyarrow
from pyarrow import parquet

from sfumato.arrays import Integers, split_rows
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.vectors import SpaceVectors
from sfumato.collection.ingest.vectors import VECTOR_FILE_SUFFIXES, get_ids_path
from sfumato.pictures.discovery import PathLike
from sfumato.store.output_files import OutputFile
from sfumato.store.spaces import VECTOR_DTYPE


def export_vectors(feature_store: FeatureStore, path: PathLike, space: str | Path, overwrite: bool) -> int:
    """Write the vector of each picture that has one in `space` to `path`, in chunks, and return the number of vectors.

    A .parquet file has the columns `picture_id`, `work_id`, `path` and `vector`. A .npy file holds only the vectors,
    and the other columns are written to a CSV file beside it.
    """
    snapshot = feature_store.snapshot
    output_file = OutputFile(snapshot.collection_directory, path, "vectors", VECTOR_FILE_SUFFIXES, overwrite)
    space_vectors = SpaceVectors(feature_store, space)
    vectors = space_vectors.vectors
    rows = np.flatnonzero(space_vectors.has_vector)
    id_columns = snapshot.images.frame[["picture_id", "work_id", "path"]]
    dimension = vectors[:1].shape[1]

    def build_arrow_table(chunk_rows: Integers) -> pyarrow.Table:
        offsets = np.arange(len(chunk_rows) + 1, dtype=np.int32) * dimension
        vector_column = pyarrow.ListArray.from_arrays(offsets, vectors[chunk_rows].ravel())
        table = pyarrow.Table.from_pandas(id_columns.iloc[chunk_rows], preserve_index=False)
        return table.append_column("vector", vector_column)

    def write_parquet(temporary_path: Path) -> None:
        schema = build_arrow_table(rows[:0]).schema
        with parquet.ParquetWriter(temporary_path, schema, use_dictionary=False) as writer:
            for chunk_rows in split_rows(rows):
                writer.write_table(build_arrow_table(chunk_rows))

    def write_npy(temporary_path: Path) -> None:
        with temporary_path.open("wb") as file:
            header = {"descr": VECTOR_DTYPE.str, "fortran_order": False, "shape": (len(rows), dimension)}
            np.lib.format.write_array_header_1_0(file, header)
            for chunk_rows in split_rows(rows):
                file.write(vectors[chunk_rows].astype(VECTOR_DTYPE).tobytes())
        ids_path = get_ids_path(output_file.path)
        ids_file = OutputFile(snapshot.collection_directory, ids_path, "the names of vectors", (".csv",), overwrite)
        ids_file.write_table(id_columns.iloc[rows])

    output_file.write(write_parquet if output_file.path.suffix.lower() == ".parquet" else write_npy)
    return len(rows)
