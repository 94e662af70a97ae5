"""The colours of the tiles of a rendered map."""

import numpy as np
import pandas as pd
from PIL import ImageColor

from sfumato.reports.rendering import COLOURS


def count_pixels(pixels, colour):
    """Return the number of pixels that are within 8 levels of `colour` in every channel."""
    return np.sum(np.abs(pixels - ImageColor.getrgb(colour)).max(axis=2) < 8)


def test_rare_value_colours_a_minority_of_the_tiles(indexed_collection, tmp_path):
    # There are five tight clusters, so several works share each tile. The first work of each has the rare value.
    picture_ids = indexed_collection.works(results=False)["picture_id"]
    countries = {picture_id: "Belgium" if picture_id % 10 == 1 else "France" for picture_id in picture_ids}
    indexed_collection.correct_all("style", countries)
    vectors = 100 * np.eye(5)[(picture_ids - 1) // 10]
    pd.DataFrame({"picture_id": picture_ids, "vector": list(vectors)}).to_parquet(tmp_path / "five.parquet")
    indexed_collection.import_vectors(tmp_path / "five.parquet", "five")

    pixels = np.asarray(indexed_collection.draw_map("five", colour="style"), int)
    common_count = count_pixels(pixels, COLOURS[0])
    rare_count = count_pixels(pixels, COLOURS[1])
    assert rare_count / (common_count + rare_count) < 0.4
