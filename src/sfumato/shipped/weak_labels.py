"""Weak supervision: infer style labels for unlabelled pictures from their painter, date and country."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sfumato.arrays import Floats, Integers
from sfumato.catalogue.table import normalize_name
from sfumato.evaluation.splits import Mask
from sfumato.recognition.styles import STYLES
from sfumato.recognition.styles.date_prior import compute_date_weights
from sfumato.shipped.corpus import PORTRAITS, TrainingCorpus
from sfumato.shipped.portraitists import PORTRAITISTS_BY_STYLE

STYLE_NAMES = sorted(style.name for style in STYLES.values())
_ITALIAN_RENAISSANCE_STYLES = ["Proto-Renaissance", "Early Renaissance", "High Renaissance"]
# The style names for each normalised term that a source may use.
_STYLES_BY_TERM = {
    **{normalize_name(term): [style.name] for key, style in STYLES.items() for term in (key, style.name)},
    "academicism": ["Academic Art"],
    "dutchgoldenage": ["Baroque"],
    "internationalgothic": ["Western Medieval", "Proto-Renaissance"],
    "neoimpressionism": ["Pointillism"],
}
# A source that gives only "Renaissance" may mean any of these.
RENAISSANCE_STYLES = [*_ITALIAN_RENAISSANCE_STYLES, "Northern Renaissance", "Mannerism"]
NORTHERN_COUNTRIES = ("Netherlands", "Belgium", "Germany", "Austria", "United Kingdom", "France", "Czech Republic")
# The prior weight of a style for a picture by an unlisted painter. Every other style has a weight of 1.
_PRIOR_WEIGHT_BY_STYLE = {
    "Byzantine": 0.0,
    "Ukiyo-e": 0.0,
    "Western Medieval": 0.0,
    "Minimalism": 0.0,
    "Color Field": 0.0,
    "Naive Art": 0.3,
}
# A style is a candidate for a picture only if its date weight is at least this. A hard label needs twice as much.
MIN_PERIOD_WEIGHT = 0.15
# A picture is labelled by its date and country only if its date range is at most this long.
MAX_DATE_RANGE_YEARS = 60


@dataclass(frozen=True)
class StyleLabels:
    """The style labels of a corpus. Style indices refer to `STYLE_NAMES`.

    Attributes:
        soft_labels: The probability of each style given only the metadata, with shape (picture_count, style_count).
            An unlabelled picture has a row of zeros.
        hard_labels: The single style that a picture is evaluated against, or -1. It is the style from its source, or
            else its painter's primary style if that is consistent with its date.
        is_weak: True for each picture that is labelled only by its date and country.
    """

    soft_labels: Floats
    hard_labels: Integers
    is_weak: Mask

    def select_rows(self, rows: Mask) -> StyleLabels:
        """Return the labels of the pictures for which `rows` is True."""
        return StyleLabels(self.soft_labels[rows], self.hard_labels[rows], self.is_weak[rows])


def encode_multi_hot(styles: Iterable[str]) -> Floats:
    """Return a vector with 1 for each of `STYLE_NAMES` that is in `styles`, and 0 for the others."""
    return np.isin(STYLE_NAMES, list(styles)).astype(np.float32)


def parse_styles(cell: str) -> list[str]:
    """Return the style names for the semicolon-separated terms in `cell`, ignoring unknown terms."""
    return [style for term in cell.split(";") for style in _STYLES_BY_TERM.get(normalize_name(term), [])]


def normalize_painter_name(name: str) -> str:
    """Return the lookup key for `name`, without a leading "Sir" or anything from the first parenthesis on."""
    return normalize_name(re.sub(r"^Sir |\(.*", "", name))


class PainterStyles:
    """The styles of painters from painters.csv and `PORTRAITISTS_BY_STYLE`, keyed by `normalize_painter_name`."""

    def __init__(self, csv_path: Path) -> None:
        self._style_weights: dict[str, Floats] = defaultdict(lambda: encode_multi_hot([]))
        self._primary_styles: dict[str, str] = {}
        for row in pd.read_csv(csv_path, dtype=str, keep_default_na=False).to_dict("records"):
            movements = parse_styles(row["movement"])
            styles = parse_styles(row["styles"])
            for key in {normalize_painter_name(row["artist"]), normalize_painter_name(row["slug"])}:
                self._style_weights[key] = encode_multi_hot(styles) + encode_multi_hot(movements) / 2
                self._primary_styles[key] = movements[0] if movements else ""
        keys_with_styles = {key for key, weights in self._style_weights.items() if weights.any()}
        for style, names in PORTRAITISTS_BY_STYLE.items():
            for key in {normalize_painter_name(name) for name in names} - keys_with_styles:
                self._style_weights[key] += encode_multi_hot([style])
                # A painter who is listed under two styles has no primary style.
                self._primary_styles[key] = "" if self._primary_styles.get(key) else style

    def get_style_weights(self, keys: Iterable[str]) -> Floats:
        """Return a row of style weights for each key. An unlisted painter has a row of zeros."""
        return np.stack([self._style_weights[key] for key in keys])

    def get_primary_styles(self, keys: Iterable[str]) -> list[str]:
        """Return the primary style for each key, or "" if the painter has none."""
        return [self._primary_styles.get(key, "") for key in keys]


def infer_style_labels(corpus: TrainingCorpus, painters: PainterStyles) -> StyleLabels:
    """Label each picture from its source, or else from its painter and date, or else from its country and date."""
    frame = corpus.frame
    source_labels = _encode_source_labels(corpus)
    is_portrait = corpus.match_column("set", PORTRAITS)
    is_eligible = is_portrait | corpus.match_column("source", "chicago_paintings", "quiz")
    needs_label = is_eligible & ~source_labels.any(axis=1)

    start_years, end_years = corpus.get_year_ranges()
    date_weights = compute_date_weights(STYLE_NAMES, start_years, end_years)
    date_weights = date_weights * (date_weights >= MIN_PERIOD_WEIGHT) * needs_label[:, None]
    painter_keys = [normalize_painter_name(name) for name in frame["painter"]]
    painter_labels = painters.get_style_weights(painter_keys) * date_weights
    is_weak = needs_label & ~painter_labels.any(axis=1) & (end_years - start_years <= MAX_DATE_RANGE_YEARS)
    country_labels = _compute_country_weights(frame["country"].tolist()) * date_weights**2 * is_weak[:, None]
    soft_labels = normalize_rows(source_labels + painter_labels + country_labels)

    primary_styles = np.stack([encode_multi_hot([style]) for style in painters.get_primary_styles(painter_keys)])
    is_consistent = (date_weights >= 2 * MIN_PERIOD_WEIGHT) & (painter_labels > 0)
    is_unqualified = corpus.match_column("artist_qualifier", "")
    candidates = source_labels + primary_styles * (is_consistent & is_unqualified[:, None])
    hard_labels = np.where(candidates.sum(axis=1) == 1, candidates.argmax(axis=1), -1)
    return StyleLabels(soft_labels, hard_labels, is_weak)


def _encode_source_labels(corpus: TrainingCorpus) -> Floats:
    """Return the multi-hot encoding of the styles that each picture's source gives it."""
    rows = []
    for cell in corpus.frame["style"]:
        styles = parse_styles(cell)
        if not styles and cell == "Renaissance":
            styles = RENAISSANCE_STYLES
        rows.append(encode_multi_hot(styles))
    source_labels = np.stack(rows)
    source_labels[corpus.match_column("source", "icons")] = encode_multi_hot(["Byzantine"])
    return source_labels


def _compute_country_weights(countries: list[str]) -> Floats:
    """Return the prior weight of each style in each country, discounting the Renaissance styles of other regions."""
    is_northern = np.isin(countries, NORTHERN_COUNTRIES)[:, None]
    has_country = (np.array(countries) != "")[:, None]
    northern_discounts = encode_multi_hot(_ITALIAN_RENAISSANCE_STYLES) + encode_multi_hot(["Mannerism"]) * 0.7
    other_discounts = encode_multi_hot(["Northern Renaissance"])
    discounts = np.where(is_northern, northern_discounts, other_discounts)
    prior_weights = np.array([_PRIOR_WEIGHT_BY_STYLE.get(style, 1) for style in STYLE_NAMES])
    return prior_weights * (1 - discounts * has_country)


def normalize_rows(weights: Floats) -> Floats:
    """Scale each row of `weights` to a sum of 1, as float32. A row of zeros is unchanged."""
    return (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)).astype(np.float32)
