"""Operations whose results the release recorded beside the fixtures, for the tests to repeat and compare."""

import contextlib
import json
import sqlite3


def convert_to_records(table):
    """Return the rows of a DataFrame as JSON values, with None for a missing value."""
    return json.loads(table.to_json(orient="records", double_precision=6))


def read_results(collection):
    """Return, by name, each result that depends only on stored data and not on a shipped model."""
    tables = {
        "works": collection.works(results=False),
        "predictions": collection.works().filter(regex="^(picture_id$|predicted_by_manner)"),
        "decisions": collection.decisions(),
        "catalogues": collection.catalogues(),
        "unjoined": collection.unjoined(),
        "duplicates": collection.duplicates(),
        "artists": collection.artists(),
        "triplets": collection.triplets(),
        "evaluation": collection.evaluate("manner").predictions,
        "similar": collection.similar(1, space="mine")[["picture_id", "distance"]],
        "map": collection.map(space="mine")[["picture_id", "x", "y"]],
    }
    results = {name: convert_to_records(table) for name, table in tables.items()}
    return results | {"sets": [collection.sets()], "roles": [collection.roles()]}


def write_thumbnails(collection, picture_ids, output_directory):
    """Write stored thumbnails as files, which gives query images whose bytes never change, and return their paths."""
    paths = [output_directory / f"{picture_id}.jpg" for picture_id in picture_ids]
    for picture_id, path in zip(picture_ids, paths, strict=True):
        path.write_bytes(collection.thumbnail(picture_id))
    return paths


def record_output_purposes(collection, output_directory):
    """Write several kinds of output file, and return the `written.purpose` of each by file name."""
    collection.export(output_directory / "works.csv")
    collection.export_triplets(output_directory / "answers.json")
    collection.export_vectors(output_directory / "vectors.npy", space="mine")
    collection.shortlist([1, 2], output_directory / "shortlist.xlsx")
    collection.attributions(output=output_directory / "attributions.csv")
    collection.map(space="mine", output=output_directory / "map.png")
    collection.evaluate("manner", report=output_directory / "report.html", predictions=output_directory / "scores.csv")
    with contextlib.closing(sqlite3.connect(collection.path / "collection.sqlite")) as database:
        purposes = dict(database.execute("SELECT path, purpose FROM written"))
    return {path.name: purposes[str(path)] for path in sorted(output_directory.resolve().iterdir())}


def register_fixed_encoder():
    """Register a module with constant weights and its own `forward` as the encoder `fixed`.

    The module's class name, attribute name and `forward` are hashed into the encoder's name, so they must not change.
    """
    import torch

    from sfumato import register_encoder

    class ScaledConvolution(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution = torch.nn.Conv2d(3, 4, 3, bias=False)

        def forward(self, pixels):
            return self.convolution(pixels) * 0.5

    module = ScaledConvolution()
    module.convolution.weight.data = torch.arange(108.0).reshape(4, 3, 3, 3) / 128
    register_encoder("fixed", module, side=32)
