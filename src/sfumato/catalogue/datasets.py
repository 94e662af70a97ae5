"""Build a catalogue for the ensemble paper's data sets, whose labels are in directory and file names."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from sfumato.catalogue.table import Table, normalize_name
from sfumato.errors import SfumatoError

WIKIART_STYLES = """Abstract_Expressionism Action_painting Analytical_Cubism Art_Nouveau_Modern Baroque
    Color_Field_Painting Contemporary_Realism Cubism Early_Renaissance Expressionism Fauvism High_Renaissance
    Impressionism Mannerism_Late_Renaissance Minimalism Naive_Art_Primitivism New_Realism Northern_Renaissance
    Pointillism Pop_Art Post_Impressionism Realism Rococo Romanticism Symbolism Synthetic_Cubism Ukiyo_e""".split()  # noqa: SIM905
# The paper merges the three cubisms, and excludes four styles, which map to "".
_WIKIART21_OVERRIDES = dict.fromkeys(("Analytical_Cubism", "Synthetic_Cubism"), "Cubism") | dict.fromkeys(
    ("Action_painting", "Contemporary_Realism", "New_Realism", "Pointillism"), ""
)
# The style for each directory name.
PANDORA_STYLES = {
    "Byzantin_Iconography": "Byzantine Iconography",
    "AbstractArt": "Abstract Art",
    "NaiveArt": "Naive Art",
    "PopArt": "Pop Art",
    "Post_Impressionism": "Post-Impressionism",
} | {
    name: name.replace("_", " ")
    for name in """Early_Renaissance Northern_Renaissance High_Renaissance Baroque Rococo Romanticism Realism
    Impressionism Expressionism Symbolism Fauvism Cubism Surrealism""".split()  # noqa: SIM905
}
DATASET_COLUMNS = ["file", "style", "artist", "title", "date"]
# The year that ends a file stem, with an optional counter, as in "-1916", "-1916-2" and "-1916(1)".
_TRAILING_YEAR = re.compile(r"-(1\d{3}|20[0-2]\d)(-\d{1,2}|\(\d+\))?$")

# Takes the path components below the style directory, and returns the artist and the title slug.
_PathParser = Callable[[Sequence[str]], tuple[str, str]]


def _parse_wikiart_path(parts: Sequence[str]) -> tuple[str, str]:
    """Return the artist and the title slug of a path such as STYLE/claude-monet_water-lilies-1916.jpg."""
    stem = Path(parts[-1]).stem
    artist_slug, separator, title_slug = stem.partition("_")
    if not separator:
        return "", stem
    return artist_slug.replace("-", " ").title(), title_slug


def _parse_pandora_path(parts: Sequence[str]) -> tuple[str, str]:
    """Return the artist and the title slug of a path such as 09_STYLE/Claude Monet/water-lilies-1916.jpg."""
    artist = parts[0].replace("_", " ") if len(parts) > 1 else ""
    return artist, Path(parts[-1]).stem


_LAYOUTS: dict[str, tuple[dict[str, str], _PathParser]] = {
    "wikiart": ({name: name for name in WIKIART_STYLES}, _parse_wikiart_path),
    "wikiart21": ({name: name for name in WIKIART_STYLES} | _WIKIART21_OVERRIDES, _parse_wikiart_path),
    "pandora18k": (PANDORA_STYLES, _parse_pandora_path),
}


def build_dataset_table(name: str, root_directory: Path, files: Sequence[Path]) -> Table:
    """Return a table with a row for each of `files` that is in a style directory below `root_directory`.

    Raises:
        SfumatoError: `name` is not a known data set, or none of `files` belongs to it.
    """
    if name.lower() not in _LAYOUTS:
        raise SfumatoError(f"There is no data set named {name!r}.", f"Choose from {', '.join(_LAYOUTS)}.")
    styles_by_directory, parse_path = _LAYOUTS[name.lower()]
    styles_by_key = {normalize_name(directory): style for directory, style in styles_by_directory.items()}
    rows = []
    for file in files:
        parts = file.relative_to(root_directory).parts if file.is_relative_to(root_directory) else ()
        directory_keys = [normalize_name(part).lstrip("0123456789") for part in parts[:-1]]
        style_depth = next((depth for depth, key in enumerate(directory_keys) if key in styles_by_key), None)
        if style_depth is None:
            continue
        style = styles_by_key[directory_keys[style_depth]]
        if style:
            artist, title_slug = parse_path(parts[style_depth + 1 :])
            title, year = _parse_title_slug(title_slug)
            rows.append(dict(zip(DATASET_COLUMNS, (str(file), style, artist, title, year), strict=True)))
    if not rows:
        raise SfumatoError(
            f"{root_directory} holds no pictures in {name}'s folders, such as Baroque.", "Give the folder above those."
        )
    return Table(str(root_directory), "", DATASET_COLUMNS, rows, list(range(1, len(rows) + 1)))


def _parse_title_slug(slug: str) -> tuple[str, str]:
    """Return the title and the year, or "" for none: "water-lilies-1916" gives ("Water lilies", "1916")."""
    year = ""
    if year_match := _TRAILING_YEAR.search(slug):
        year = year_match[1]
        slug = slug[: year_match.start()]
    return slug.replace("-", " ").capitalize(), year
