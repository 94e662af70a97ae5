"""Convert experts' answers to triplets of row indices in the picture table."""

import numpy as np
import pandas as pd

from sfumato.arrays import Integers
from sfumato.catalogue.triplets import TIE_CHOICE
from sfumato.collection.model.image_table import ImageTable
from sfumato.collection.model.snapshot import Snapshot
from sfumato.store.answers import read_answers
from sfumato.store.database import run_query


def build_annotator_mask(answers: pd.DataFrame, annotator: str) -> np.ndarray:
    """Return which of `answers` were given by `annotator`, ignoring letter case."""
    folded_annotator = annotator.strip().casefold()
    return np.array([name.casefold() == folded_annotator for name in answers["annotator"]], bool)


def convert_answers_to_triplets(answers: pd.DataFrame, images: ImageTable) -> Integers:
    """Return an `(n, 3)` array of the (anchor, positive, negative) rows of `images`.

    Ties are omitted, as are answers whose pictures do not resolve to three distinct rows.
    """
    decided_answers = answers[answers["choice"] != TIE_CHOICE]
    picture_ids = decided_answers[["anchor", "first", "second"]].to_numpy()
    chose_first = decided_answers[["choice"]].to_numpy() == 1
    ordered_ids = np.where(chose_first, picture_ids, picture_ids[:, [0, 2, 1]])
    triplets = images.find_rows(ordered_ids.ravel()).reshape(-1, 3)
    are_present = (triplets >= 0).all(axis=1)
    are_distinct = (triplets != np.roll(triplets, 1, axis=1)).all(axis=1)
    return triplets[are_present & are_distinct]


def read_triplets(snapshot: Snapshot, annotator: str | None = None) -> Integers:
    """Return the stored answers of `annotator`, or of all annotators if it is None, as triplets of rows."""
    answers = run_query(snapshot.collection_directory, read_answers)
    if annotator is not None:
        answers = answers[build_annotator_mask(answers, annotator)]
    return convert_answers_to_triplets(answers, snapshot.images)
