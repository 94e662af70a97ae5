"""A demonstration that generates synthetic pictures and analyses them in a separate collection."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from sfumato.collection import Collection
from sfumato.encoders.text import estimate_download_megabytes
from sfumato.errors import SfumatoError
from sfumato.pictures.synthetic import STYLE_GENERATORS, generate_picture
from sfumato.progress import track_progress
from sfumato.store.paths import get_data_directory

PICTURES_PER_STYLE = 8
# The years are fictitious. They give the pictures dates, so that they can be arranged on a timeline.
YEARS_BY_STYLE = {"dots": 1885, "facets": 1908, "drips": 1945, "colour fields": 1952, "halftone": 1960}
SEARCH_QUERIES = ("splattered paint", "a comic book explosion", "trees by a lake")


@dataclass(frozen=True)
class DemoResult:
    """The demo collection and sample results from it.

    Attributes:
        collection: The collection of synthetic pictures.
        works: The table of works, with an extra column `most_like` for the title of each one's nearest neighbour.
        top_titles_by_query: The title of the top result of each text search. It is empty if the text model has not
            been downloaded.
    """

    collection: Collection
    works: pd.DataFrame
    top_titles_by_query: dict[str, str]


def run_demo(collection_directory: Path | None = None) -> DemoResult:
    """Generate the synthetic pictures, add them to the collection in `collection_directory`, and run sample queries.

    Raises:
        SfumatoError: `collection_directory` is neither empty nor the directory of an earlier demo.
    """
    # SFUMATO_COLLECTION names the user's real collection, so it is never the default here.
    collection = Collection(collection_directory or get_data_directory() / "demo")
    picture_directory = collection.path / "synthetic"
    if collection.path.exists() and any(collection.path.iterdir()) and not picture_directory.is_dir():
        raise SfumatoError(
            f"{collection.path} is in use, and the demo keeps apart from your own files.", "Choose a new folder."
        )

    catalogue_path = _write_synthetic_dataset(picture_directory)
    collection.add(picture_directory, catalogue_path)
    works = collection.works()
    picture_ids = works["picture_id"].tolist()
    works["most_like"] = [collection.similar(picture_id, count=1)["title"][0] for picture_id in picture_ids]

    # Only text search needs the text model, so the demo skips it rather than wait for the download.
    queries = () if estimate_download_megabytes() else SEARCH_QUERIES
    top_titles_by_query = {query: collection.search(query, count=1)["title"][0] for query in queries}
    return DemoResult(collection, works, top_titles_by_query)


def _write_synthetic_dataset(output_directory: Path) -> Path:
    """Write `PICTURES_PER_STYLE` JPEG files in each style and a CSV catalogue of them. Return the catalogue's path."""
    styles_and_seeds = [(style, seed) for style in STYLE_GENERATORS for seed in range(1, PICTURES_PER_STYLE + 1)]
    records = []
    for style, seed in track_progress(styles_and_seeds, len(styles_and_seeds), "Painting"):
        path = output_directory / style / f"{style} {seed}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        generate_picture(style, seed).save(path, quality=90)
        records.append(
            {
                "file": path.name,
                "title": path.stem.capitalize(),
                "artist": f"Synthetic {style.title()}",
                "manner": style,
                "date": YEARS_BY_STYLE[style] + seed,
                "origin": "synthetic",
            }
        )
    catalogue_path = output_directory / "catalogue.csv"
    pd.DataFrame(records).to_csv(catalogue_path, index=False)
    return catalogue_path
