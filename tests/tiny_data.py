"""Write small synthetic data sets in the directory layout that the benchmarks expect of the real ones."""

import json
import random
from typing import NamedTuple

import pandas as pd
from file_helpers import resave_image

from sfumato.recognition.traits.vocabulary import WOLFFLIN_PAIRS

# The keys are names of the gallery's picture generators.
STYLES = {"dots": "Pointillism", "facets": "Cubism", "halftone": "Pop_Art"}
COUNTRIES = {"dots": "France", "facets": "Italy", "halftone": "Netherlands"}
PAINTERS = {"dots": "Anna Stipple", "facets": "Bruno Shard", "halftone": "Carla Screen"}
MOVEMENTS = {"dots": "Early Renaissance", "facets": "Baroque", "halftone": "Romanticism"}
BASE_YEARS = {"dots": 1450, "facets": 1630, "halftone": 1810}
# The split of each picture of styles16, by its number.
SPLITS = ["test", "test", "validation", "validation", "train", "train", "train", "train"]
STYLE_PATH_TEMPLATE = "{style}/{generator} {number}.jpg"
FLAT_PATH_TEMPLATE = "images/{generator} {number}.jpg"


class Picture(NamedTuple):
    """A copy of the gallery picture `number` of `generator`, at the relative path `filename`."""

    filename: str
    generator: str
    number: int

    @property
    def painter(self):
        return get_painter(self.generator, self.number)

    @property
    def year(self):
        return BASE_YEARS[self.generator] + self.number


def get_painter(generator, number):
    """Return one of the two painters of `generator`, by the parity of `number`."""
    suffix = "" if number % 2 else "sen van Dijk"
    return PAINTERS[generator] + suffix


def copy_pictures(gallery, directory, path_template, numbers, generators=STYLES):
    """Write reduced copies of gallery pictures under `directory`, and return them as `Picture`s."""
    pictures = []
    for generator in generators:
        for number in numbers:
            filename = path_template.format(style=STYLES[generator], generator=generator, number=number)
            output_path = directory / filename
            output_path.parent.mkdir(parents=True, exist_ok=True)
            source_path = gallery / generator / f"{generator} {number}.jpg"
            resave_image(source_path, lambda image: image.resize((280, 224)), output_path)
            pictures.append(Picture(filename, generator, number))
    return pictures


def write_wikiart(directory, gallery):
    """Write the parts `styles16`, which has a split, and `extra`."""
    for part, numbers in (("styles16", range(8)), ("extra", (8, 9))):
        rows = []
        for picture in copy_pictures(gallery, directory / part, STYLE_PATH_TEMPLATE, numbers):
            row = {
                "file": picture.filename,
                "style": STYLES[picture.generator],
                "artist": picture.painter,
                "year": picture.year,
                "scan_source": "AB"[picture.number % 2],
            }
            if part == "extra":
                row["label_from"] = "work"
            else:
                row["split"] = SPLITS[picture.number]
            rows.append(row)
        pd.DataFrame(rows).to_csv(directory / part / "catalogue.csv", index=False)


def write_museum(directory, gallery):
    """Write paintings and textiles, each from a different source."""
    labels = {
        "dots": {"kind": "painting", "tradition": "European", "style": "Pointillism", "source": "textbook"},
        "facets": {"kind": "textile", "tradition": "Andean", "style": "", "source": "chicago_objects"},
    }
    rows = [
        {
            **labels[picture.generator],
            "file": picture.filename,
            "artist": "Dora Weft" + "abc"[picture.number % 3],
            "date": 1890,
        }
        for picture in copy_pictures(gallery, directory, FLAT_PATH_TEMPLATE, (7, 8, 9), generators=labels)
    ]
    pd.DataFrame(rows).to_csv(directory / "catalogue.csv", index=False)


def write_painters(directory):
    """Write the table of painters, and one link of influence."""
    directory.mkdir()
    rows = [
        {
            "artist": get_painter(generator, number),
            "birth": BASE_YEARS[generator] - 30,
            "death": BASE_YEARS[generator] + 30,
            "movement": movement,
            "styles": movement,
            "slug": "",
        }
        for generator, movement in MOVEMENTS.items()
        for number in (0, 1)
    ]
    pd.DataFrame(rows).to_csv(directory / "painters.csv", index=False)
    link = {"from": get_painter("dots", 0), "to": get_painter("dots", 1)}
    pd.DataFrame([link]).to_csv(directory / "influence.csv", index=False)


def sample_triplets(pictures):
    """Return random triplets in which exactly one candidate, the positive, has the anchor's generator."""
    rng = random.Random(0)
    triplets = []
    for _ in range(150):
        anchor, first, second = rng.sample(pictures, 3)
        is_first_positive = first.generator == anchor.generator
        is_second_positive = second.generator == anchor.generator
        if is_first_positive != is_second_positive:
            choice = 1 if is_first_positive else 2
            triplets.append({"anchor": anchor.filename, "1": first.filename, "2": second.filename, "Positive": choice})
    return triplets


def write_portraits(directory, gallery):
    """Write the portraits, their catalogue as CSV and as xlsx, and their triplets."""
    pictures = copy_pictures(gallery, directory / "images", "{generator} {number}.jpeg", range(8))
    catalogue = pd.DataFrame(
        {
            "filename": picture.filename,
            "title": f"Portrait {picture.number}",
            "full_year": f"c. {picture.year}",
            "mid_year": picture.year,
            "country": COUNTRIES[picture.generator],
            "artstor_artist": picture.painter,
            "first_artist": picture.painter,
            "image_url": f"https://pictures.example/thumb/store/small/{'ab'[picture.number % 2]}/{picture.number}",
        }
        for picture in pictures
    )
    catalogue.to_csv(directory / "ThePortraitDataset.csv", index=False)
    catalogue.to_excel(directory / "ThePortraitDataset.xlsx", index=False)
    (directory / "triplets.json").write_text(json.dumps(sample_triplets(pictures)))


def write_wolfflin_ratings(directory, gallery):
    """Write pictures with random ratings of Wölfflin's pairs."""
    rows = [
        {
            "file": picture.filename,
            **dict.fromkeys(WOLFFLIN_PAIRS, random.Random(picture.filename).random()),
            "artist": picture.generator,
            "title": "portrait",
        }
        for picture in copy_pictures(gallery, directory, FLAT_PATH_TEMPLATE, (0, 1))
    ]
    pd.DataFrame(rows).to_csv(directory / "ratings.csv", index=False)


def write_catalogues(directory):
    """Write 40 dates in the format of Tate's table, and 27 names in that of the National Gallery of Art's."""
    directory.mkdir()
    dates = [{"text": f"c.{year}", "start_year": year, "end_year": year} for year in range(1600, 1640)]
    pd.DataFrame(dates).to_csv(directory / "tate_dates.csv", index=False)
    names = []
    for index, name in enumerate(list(PAINTERS.values()) * 9):
        forename, surname = name.split()
        inverted_name = f"{surname}, {forename}"
        names.append({"constituentid": index, "preferreddisplayname": inverted_name, "forwarddisplayname": name})
    pd.DataFrame(names).to_csv(directory / "nga_names.csv", index=False)


def write(data_directory, gallery):
    """Write every data set under `data_directory`, from the pictures in `gallery`, and return `data_directory`."""
    write_wikiart(data_directory / "wikiart", gallery)
    copy_pictures(gallery, data_directory / "large", STYLE_PATH_TEMPLATE, range(4))
    write_museum(data_directory / "museum", gallery)
    write_painters(data_directory / "painters")
    write_portraits(data_directory / "portraits", gallery)
    write_wolfflin_ratings(data_directory / "wolfflin", gallery)
    write_catalogues(data_directory / "catalogues")
    return data_directory
