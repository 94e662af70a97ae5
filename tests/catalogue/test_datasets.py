"""Deriving a catalogue from the directory layouts of the WikiArt and Pandora18k datasets."""

import shutil
from pathlib import Path

import pytest

from sfumato import SfumatoError
from sfumato.catalogue.datasets import PANDORA_STYLES, WIKIART_STYLES, build_dataset_table

DATASET_ROOT = Path("/data")


def count_styles(dataset_name, directory_names):
    paths = [DATASET_ROOT / directory_name / "a_b.jpg" for directory_name in directory_names]
    return len(set(build_dataset_table(dataset_name, DATASET_ROOT, paths).get_column("style")))


def write_dataset(gallery, root, relative_paths):
    """Copy a different gallery picture to each of `relative_paths` under `root`, and return `root`."""
    for index, relative_path in enumerate(relative_paths):
        (root / relative_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(gallery / "dots" / f"dots {index}.jpg", root / relative_path)
    return root


def test_class_counts_match_the_papers():
    pandora_directories = [f"{number:02}_{style}" for number, style in enumerate(PANDORA_STYLES, 1)]
    assert count_styles("wikiart", WIKIART_STYLES) == 27
    assert count_styles("wikiart21", WIKIART_STYLES) == 21
    assert count_styles("Pandora18k", pandora_directories) == 18


def test_wikiart21_merges_and_drops_classes_and_parses_file_names(collection, gallery, tmp_path):
    paths = ["Analytical_Cubism/juan-gris_a-table-1912-1.jpg", "Pointillism/a_b.jpg", "Ukiyo_e/hiroshige_rain.jpg"]
    report = collection.add(write_dataset(gallery, tmp_path / "wikiart", paths), dataset="wikiart21")
    works = collection.works(results=False).fillna({"year_start": 0})
    assert report.added == 2
    assert works[["style", "artist_name", "title", "year_start"]].to_numpy().tolist() == [
        ["Cubism", "Juan Gris", "A table", 1912],
        ["Ukiyo_e", "Hiroshige", "Rain", 0],
    ]


def test_pandora_requires_a_directory_above_the_class_directories(collection, gallery, tmp_path):
    paths = ["Pandora_18k/01_Byzantin_Iconography/Andrei_Rublev/1.jpg", "Pandora_18k/18_PopArt/Andy Warhol/1.jpg"]
    root = write_dataset(gallery, tmp_path / "download", paths)
    collection.add(root, dataset="pandora18k")
    works = collection.works(results=False)
    assert works["style"].tolist() == ["Byzantine Iconography", "Pop Art"]
    assert works["artist_name"].tolist() == ["Andrei Rublev", "Andy Warhol"]
    with pytest.raises(SfumatoError, match="Give the folder above"):
        collection.add(root / "Pandora_18k" / "18_PopArt", dataset="pandora18k")
