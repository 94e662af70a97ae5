"""Selection of the next triplets for an annotator to answer."""

from pathlib import Path

import numpy as np
import pandas as pd

from sfumato.arrays import Integers, find_indices, truncate_hashes
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.features.vectors import load_initial_style_space
from sfumato.collection.model.answers import build_annotator_mask, convert_answers_to_triplets
from sfumato.collection.model.snapshot import Snapshot
from sfumato.errors import SfumatoError
from sfumato.evaluation.splits import Mask
from sfumato.hints import ADD_PICTURES
from sfumato.similarity.active_learning import MAX_ANSWERS, sample_triplets, select_informative_triplets
from sfumato.similarity.metric_learning import L2_PENALTY, fit_metric
from sfumato.store.answers import read_answers
from sfumato.store.database import run_query

CANDIDATE_POOL_SIZE = 800
MAX_TRIPLETS_PER_REQUEST = 500
# The expected fraction of questions that already have an answer. They measure annotator agreement.
REPEAT_FRACTION = 0.08
# An annotator would remember this many of their latest answers, so those are not repeated.
RECENT_ANSWER_COUNT = 20
TRIPLET_COLUMNS = ["anchor", "first", "second"]


def select_next_triplets(
    feature_store: FeatureStore,
    count: int,
    use_active_learning: bool,
    annotator: str,
    space: str | Path,
    seed: int | None,
) -> pd.DataFrame:
    """Return up to `count` questions, each as the picture ids of an anchor and two candidates in random order."""
    snapshot = feature_store.snapshot
    images = snapshot.images
    answers = run_query(snapshot.collection_directory, read_answers)
    rng = np.random.default_rng(seed)
    if not 1 <= count <= MAX_TRIPLETS_PER_REQUEST:
        raise SfumatoError(f"count must be from 1 to {MAX_TRIPLETS_PER_REQUEST} triplets, got {count}.")
    if len(np.unique(images.group_ids)) < 3:
        raise SfumatoError("A triplet needs three different works.", ADD_PICTURES)

    picture_ids = images.frame["picture_id"].to_numpy()
    past_questions = find_indices(answers[TRIPLET_COLUMNS].to_numpy().ravel(), picture_ids).reshape(-1, 3)
    past_questions[:, 1:].sort(axis=1)
    annotator_mask = build_annotator_mask(answers, annotator)
    repeats = _sample_repeats(past_questions, annotator_mask, rng.binomial(count, REPEAT_FRACTION), rng)
    new_count = count - len(repeats)

    pool = sample_triplets(np.arange(len(snapshot)), images.group_ids, max(CANDIDATE_POOL_SIZE, 2 * count), rng)
    answered_by_annotator = set(map(tuple, past_questions[annotator_mask].tolist()))
    pool = pool[[tuple(triplet) not in answered_by_annotator for triplet in pool.tolist()]]
    if use_active_learning and len(pool):
        pool = _select_by_active_learning(feature_store, space, answers, pool, new_count)

    triplets = rng.permutation(np.vstack([pool[:new_count], repeats]))
    triplets[:, 1:] = rng.permuted(triplets[:, 1:], axis=1)
    return pd.DataFrame(picture_ids[triplets], columns=TRIPLET_COLUMNS)


def _sample_repeats(past_questions: Integers, annotator_mask: Mask, count: int, rng: np.random.Generator) -> Integers:
    """Return up to `count` of the questions that have exactly one answer, excluding the annotator's recent ones.

    Args:
        past_questions: The snapshot rows of each answer, with shape `(answers, 3)`. A removed picture is -1.
        annotator_mask: Marks the answers of the annotator.
    """
    _, question_ids, answer_counts = np.unique(past_questions, axis=0, return_inverse=True, return_counts=True)
    is_eligible = (answer_counts[question_ids.ravel()] == 1) & (past_questions >= 0).all(axis=1)
    is_eligible[np.flatnonzero(annotator_mask)[-RECENT_ANSWER_COUNT:]] = False
    return rng.permutation(past_questions[is_eligible])[:count]


def _select_by_active_learning(
    feature_store: FeatureStore, space_name: str | Path, answers: pd.DataFrame, pool: Integers, count: int
) -> Integers:
    """Return the `count` most informative triplets of `pool`, after fitting the space's metric to new answers."""
    images = feature_store.snapshot.images
    space = load_initial_style_space(space_name, feature_store.snapshot.collection_directory)
    answered = convert_answers_to_triplets(answers, images)[-MAX_ANSWERS:]
    # The triplets are reindexed into `rows`, so that only the features of those pictures are read.
    rows, indices = np.unique(np.vstack([answered, pool]), return_inverse=True)
    answered_indices, pool_indices = np.split(indices.reshape(-1, 3), [len(answered)])
    _, metric_inputs = space.compute_components_chunked(
        feature_store.get_or_compute_features([space.encoder], rows)[space.encoder]
    )
    short_hashes = truncate_hashes([images.original_hashes[row] for row in rows])
    new_answers = answered_indices[~space.seen_in_training(short_hashes[answered_indices])]
    metric = space.arrays["metric"]
    if len(new_answers):
        metric = fit_metric(metric_inputs, new_answers, metric, L2_PENALTY)
    return pool[select_informative_triplets(metric_inputs, metric, answered_indices, pool_indices, count)]


def build_question_table(snapshot: Snapshot, questions: pd.DataFrame, annotator: str) -> pd.DataFrame:
    """Return `questions` with paths in place of picture ids, and with the empty columns of an answer file."""
    paths_by_id = snapshot.images.frame.set_index("picture_id")["path"]
    table = questions.map(paths_by_id.get).set_axis(["anchor", "1", "2"], axis=1)
    return table.assign(Positive=None, Notes=None, Annotator=annotator)
