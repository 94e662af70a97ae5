"""Open-set artist attribution with a conditional logit model over visual, date and place features.

The candidates for a picture are the artists of its nearest neighbours. The outside option, whose score is 0, stands for
any other artist. The coefficients are fitted to the collection's own works, each of which is held out in turn.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from sfumato.arrays import Floats, Integers, softmax
from sfumato.evaluation.splits import Mask
from sfumato.pictures.borders import Crop
from sfumato.progress import track_progress
from sfumato.similarity.attribution.careers import Careers, MetadataTable, WorkMetadata
from sfumato.similarity.attribution.gallery import Gallery, batch_by_similarity, sample_rows
from sfumato.similarity.search.index import VectorIndex

MAX_CANDIDATES = 10
# The columns of a candidate feature matrix. Those before `RULED_OUT` are the features of the conditional logit model.
FEATURE_COLUMN_COUNT = 9
(
    TOTAL_WEIGHT,
    TOP_WEIGHT,
    NEAREST_SIMILARITY,
    LOG_WORK_COUNT,
    INTERCEPT,
    DATE_LOG_RATIO,
    PLACE_LOG_RATIO,
    RULED_OUT,
    NEAREST_DISTANCE,
) = range(FEATURE_COLUMN_COUNT)
# The mean and the precision of the Gaussian prior on the coefficients of those features.
PRIOR_COEFFICIENTS = (16.0, 6.5, -3.0, -0.1, -7.8, 1.0, 1.0)
PRIOR_PRECISION = 0.2

# The types of calibration sample.
# A work whose artist has other works in the collection.
KNOWN_ARTIST = 0
# The same work, with all of its artist's works excluded.
UNKNOWN_ARTIST = 1
# An artist's only work.
SINGLETON_ARTIST = 2
# A work without an artist.
UNATTRIBUTED = 3
UNATTRIBUTED_SAMPLE_SIZE = 200

# The unknown rate is the fraction of queries whose artist has no work in the collection. This is its lower bound.
MIN_UNKNOWN_RATE = 0.2
# For unattributed works, the estimate is shrunk toward this prior with this pseudocount, and has an upper bound.
PRIOR_UNKNOWN_RATE = 0.8
PRIOR_PSEUDOCOUNT = 10
MAX_UNKNOWN_RATE = 0.9
# The accept threshold is set so that the accepted calibration samples have this mean probability. The crop check then
# rejects enough wrong attributions to raise the precision to 0.8.
TARGET_PRECISION = 0.77
MIN_ACCEPT_THRESHOLD = 0.4
# With one artist, there is no other artist to discriminate against.
MIN_ARTISTS = 2
# A candidate's probability is multiplied by `OUTLIER_DISCOUNT` if its nearest work is further away than
# `MAX_DISTANCE_FACTOR` times the 95th percentile of that distance for correct candidates.
OUTLIER_DISCOUNT = 0.2
MAX_DISTANCE_FACTOR = 1.1
# The probabilities are multiplied by this if another artist ranks first on `TIGHT_CROP` of the picture. It is below
# `MIN_ACCEPT_THRESHOLD`, so that no discounted probability reaches the threshold.
CROP_MISMATCH_DISCOUNT = 0.39
TIGHT_CROP = Crop(0.12, 0.12, 0.88, 0.88)


@dataclass(frozen=True)
class Candidate:
    """A possible artist of a picture.

    Attributes:
        artist_id: The artist's id in the `MetadataTable`.
        probability: The calibrated probability that the picture is by this artist.
        supporting_rows: The artist's works among the picture's neighbours, by descending kernel weight.
        is_accepted: Whether the candidate ranks first and reaches the accept threshold.
    """

    artist_id: int
    probability: float
    supporting_rows: list[int]
    is_accepted: bool = False


class DecisionRule(NamedTuple):
    """The coefficients of the conditional logit model, and the probability at which a candidate is accepted."""

    coefficients: Floats
    accept_threshold: float


class CandidateFeatures(NamedTuple):
    """The candidates for one picture.

    Attributes:
        artist_ids: Up to `MAX_CANDIDATES` artists, by descending total kernel weight.
        feature_matrix: Shape (MAX_CANDIDATES, FEATURE_COLUMN_COUNT). Padding rows are zero except for `RULED_OUT`.
        supporting_rows: Each artist's works among the neighbours, by descending kernel weight.
    """

    artist_ids: list[int]
    feature_matrix: Floats
    supporting_rows: list[list[int]]


class Attributor:
    """Ranks a collection's artists as candidates for a picture. It calibrates itself on first use."""

    def __init__(
        self, index: VectorIndex, metadata_table: MetadataTable, unattributed_mask: Mask | None = None
    ) -> None:
        """`unattributed_mask` marks the works without an artist, from which `unknown_artist_rate` is estimated."""
        is_attributed = metadata_table.artist_ids >= 0
        self._vectors = index.vectors
        self._metadata_table = metadata_table
        self._unattributed_mask = unattributed_mask
        self._gallery = Gallery(index, is_attributed)
        self._careers = Careers(metadata_table)
        self._artist_count = len(np.unique(metadata_table.artist_ids[is_attributed]))
        self._get_decision_rule = functools.cache(self._fit_decision_rule)

    def rank_candidates(
        self, vector: Floats, excluded_group: int | None, metadata: WorkMetadata, is_unattributed: bool
    ) -> list[Candidate]:
        """Return the candidates for a picture, the most probable first, without those that its date rules out.

        The probabilities sum to less than 1, and the remainder is the probability of any other artist.

        Args:
            vector: The picture's vector, shape (dimension,).
            excluded_group: The picture's own group if it is in the collection. Its works are not used as evidence.
            metadata: The picture's date and place.
            is_unattributed: Whether to assume `unknown_artist_rate` instead of the rate for attributed works.
        """
        excluded = self._metadata_table.group_ids == (-1 if excluded_group is None else excluded_group)
        neighbour_rows = self._gallery.find_neighbours(vector, excluded)
        features = self._compute_candidate_features(vector, neighbour_rows, excluded_group, metadata)
        return self._score_candidates(features, metadata, is_unattributed)

    def rank_candidates_batch(self, rows: Integers, vectors: Floats, is_unattributed: bool) -> list[list[Candidate]]:
        """Apply `rank_candidates` to a batch of the collection's `rows`, each with its own group excluded."""
        batch_features = self._iter_candidate_features(rows, vectors, self._metadata_table.group_ids)
        return [
            self._score_candidates(features, self._metadata_table.get_metadata(row), is_unattributed)
            for row, features in zip(rows.tolist(), batch_features, strict=True)
        ]

    def _score_candidates(
        self, features: CandidateFeatures, metadata: WorkMetadata, is_unattributed: bool
    ) -> list[Candidate]:
        """Apply the decision rule, and return the candidates with a nonzero probability, the most probable first."""
        if self._artist_count < MIN_ARTISTS:
            return []
        unknown_rate = self.unknown_artist_rate if is_unattributed else self._attributed_unknown_rate
        rule = self._get_decision_rule(metadata.is_dated, metadata.place >= 0, unknown_rate)
        probabilities = _compute_choice_probabilities(features.feature_matrix, rule.coefficients)[:-1]
        # Kernel weights sum to about 1 however distant the picture is, so among few artists one would always win.
        probabilities[features.feature_matrix[:, NEAREST_DISTANCE] > self._max_inlier_distance] *= OUTLIER_DISCOUNT
        is_accepted = (probabilities >= rule.accept_threshold) & (probabilities == probabilities.max())
        candidates = [
            Candidate(artist_id, float(probabilities[index]), features.supporting_rows[index], bool(is_accepted[index]))
            for index, artist_id in enumerate(features.artist_ids)
            if probabilities[index] != 0
        ]
        return sorted(candidates, key=lambda candidate: -candidate.probability)

    def _iter_candidate_features(
        self, rows: Integers, vectors: Floats, exclusion_groups: Integers
    ) -> Iterator[CandidateFeatures]:
        """Yield the candidates for each of `rows`, excluding the works that share its id in `exclusion_groups`."""
        table = self._metadata_table
        neighbours = list(self._gallery.iter_neighbours(vectors, exclusion_groups, exclusion_groups[rows].tolist()))
        # BLAS threads only slow down linear systems this small.
        with threadpool_limits(1):
            for row, vector, neighbour_rows in zip(rows.tolist(), vectors, neighbours, strict=True):
                group_id = int(table.group_ids[row])
                yield self._compute_candidate_features(vector, neighbour_rows, group_id, table.get_metadata(row))

    def _compute_candidate_features(
        self, vector: Floats, neighbour_rows: Integers, excluded_group: int | None, metadata: WorkMetadata
    ) -> CandidateFeatures:
        """Sum the kernel weights of `neighbour_rows` (nearest first) by artist, and describe the top artists."""
        _, distances, weights, similarities = self._gallery.compute_kernel_weights(vector, neighbour_rows)
        artist_ids, artist_indices = np.unique(self._metadata_table.artist_ids[neighbour_rows], return_inverse=True)
        total_weights = np.bincount(artist_indices, weights, len(artist_ids))
        # Artists that the date rules out keep their weight, so that a resemblance to them does not favour another.
        top_artist_indices = np.argsort(-total_weights, kind="stable")[:MAX_CANDIDATES]
        feature_matrix = np.zeros((MAX_CANDIDATES, FEATURE_COLUMN_COUNT))
        feature_matrix[:, RULED_OUT] = 1
        supporting_rows = []
        for rank, artist_index in enumerate(top_artist_indices.tolist()):
            work_indices = np.flatnonzero(artist_indices == artist_index)
            career_match = self._careers.compute_match(artist_ids[artist_index], metadata, excluded_group)
            features = feature_matrix[rank]
            # Square roots damp large weights, since even the closest match may be a copy by another artist.
            features[TOTAL_WEIGHT] = max(total_weights[artist_index], 0) ** 0.5
            features[TOP_WEIGHT] = weights[work_indices].max(initial=0) ** 0.5
            features[NEAREST_SIMILARITY] = similarities[work_indices[0]]
            features[LOG_WORK_COUNT] = np.log(career_match.work_count)
            features[INTERCEPT] = 1
            features[DATE_LOG_RATIO] = career_match.date_log_ratio
            features[PLACE_LOG_RATIO] = career_match.place_log_ratio
            features[RULED_OUT] = career_match.is_ruled_out
            features[NEAREST_DISTANCE] = distances[work_indices[0]]
            weight_order = np.argsort(-weights[work_indices], kind="stable")
            supporting_rows.append(neighbour_rows[work_indices[weight_order]].tolist())
        return CandidateFeatures(artist_ids[top_artist_indices].tolist(), feature_matrix, supporting_rows)

    @functools.cached_property
    def calibration_samples(self) -> Floats:
        """The held-out queries that the model is fitted to, shape (samples, 2 + MAX_CANDIDATES * FEATURE_COLUMN_COUNT).

        A row holds the sample type, the index of the true artist among the candidates (`MAX_CANDIDATES` if it is not
        among them), and the flattened feature matrix.
        """
        batches = [
            (sample_type, batch_rows, exclusion_groups)
            for sample_type, (rows, exclusion_groups) in self._select_calibration_queries().items()
            for batch_rows in batch_by_similarity(self._vectors, rows)
        ]
        samples = []
        for sample_type, rows, exclusion_groups in track_progress(batches, len(batches), "Calibrating artists"):
            true_artist_ids = self._metadata_table.artist_ids[rows].tolist()
            batch_features = self._iter_candidate_features(rows, self._vectors[rows], exclusion_groups)
            for true_artist_id, (artist_ids, feature_matrix, _) in zip(true_artist_ids, batch_features, strict=True):
                true_index = artist_ids.index(true_artist_id) if true_artist_id in artist_ids else MAX_CANDIDATES
                samples.append([sample_type, true_index, *feature_matrix.ravel()])
        return np.array(samples).reshape(len(samples), 2 + MAX_CANDIDATES * FEATURE_COLUMN_COUNT)

    def _select_calibration_queries(self) -> dict[int, tuple[Integers, Integers]]:
        """Return, for each sample type, the query rows and the `exclusion_groups` to evaluate them with."""
        artist_ids = self._metadata_table.artist_ids
        group_ids = self._metadata_table.group_ids
        is_attributed = self._gallery.member_mask
        rows = sample_rows(is_attributed)
        is_singleton = np.array(
            [len(self._careers.get_artist_rows(artist_ids[row], group_ids[row])) == 0 for row in rows], bool
        )
        # Every picture in a work's group gets the work's artist, so that one id excludes both the artist and the group.
        artist_by_group = np.full(group_ids.max(initial=0) + 1, -1)
        artist_by_group[group_ids[is_attributed]] = artist_ids[is_attributed]
        queries = {
            KNOWN_ARTIST: (rows[~is_singleton], group_ids),
            UNKNOWN_ARTIST: (rows[~is_singleton], artist_by_group[group_ids]),
            SINGLETON_ARTIST: (rows[is_singleton], group_ids),
        }
        if self._unattributed_mask is not None:
            queries[UNATTRIBUTED] = (sample_rows(self._unattributed_mask, UNATTRIBUTED_SAMPLE_SIZE), group_ids)
        return queries

    def _get_samples(self, sample_type: int) -> tuple[Integers, Floats]:
        """Return the true candidate indices and the feature matrices of the calibration samples of one type."""
        samples = self.calibration_samples[self.calibration_samples[:, 0] == sample_type]
        return samples[:, 1].astype(int), samples[:, 2:].reshape(len(samples), MAX_CANDIDATES, FEATURE_COLUMN_COUNT)

    def _count_samples(self, sample_type: int) -> int:
        """Return the number of calibration samples of one type."""
        return int(np.count_nonzero(self.calibration_samples[:, 0] == sample_type))

    @functools.cached_property
    def _attributed_unknown_rate(self) -> float:
        """The unknown rate that is assumed for a picture that is not one of the unattributed works."""
        return max(MIN_UNKNOWN_RATE, self._singleton_rate)

    @functools.cached_property
    def _singleton_rate(self) -> float:
        """The fraction of the attributed works that are their artist's only work (a Good-Turing estimate)."""
        singleton_count = self._count_samples(SINGLETON_ARTIST)
        return singleton_count / max(self._count_samples(KNOWN_ARTIST) + singleton_count, 1)

    @functools.cached_property
    def _max_inlier_distance(self) -> float:
        """The distance to a candidate's nearest work above which `OUTLIER_DISCOUNT` applies."""
        true_indices, feature_matrices = self._get_samples(KNOWN_ARTIST)
        distances = feature_matrices[true_indices == 0, 0, NEAREST_DISTANCE]
        if not len(distances):
            return 0.0
        return MAX_DISTANCE_FACTOR * float(np.quantile(distances, 0.95))

    @functools.cached_property
    def unknown_artist_rate(self) -> float:
        """The estimated fraction of the unattributed works whose artist has no work in the collection.

        This is mixture proportion estimation by the method of moments: the mean confidence on unattributed works is a
        weighted average of the mean confidences on known artists and on unknown artists.
        """
        coefficients = self._get_decision_rule(True, True, self._attributed_unknown_rate).coefficients

        def compute_sample_confidences(sample_type: int) -> Floats:
            _, feature_matrices = self._get_samples(sample_type)
            return _compute_confidences(feature_matrices, coefficients)

        known = compute_sample_confidences(KNOWN_ARTIST)
        unknown = compute_sample_confidences(UNKNOWN_ARTIST)
        unattributed = compute_sample_confidences(UNATTRIBUTED)
        rate = PRIOR_UNKNOWN_RATE
        if len(known) and len(unknown) and len(unattributed):
            separation = max(float(known.mean() - unknown.mean()), 0.01)
            observed_rate = np.clip((known.mean() - unattributed.mean()) / separation, 0, 1)
            sample_count = len(unattributed)
            unknown_count = sample_count * observed_rate + PRIOR_PSEUDOCOUNT * PRIOR_UNKNOWN_RATE
            rate = float(unknown_count / (sample_count + PRIOR_PSEUDOCOUNT))
        return max(min(rate, MAX_UNKNOWN_RATE), self._attributed_unknown_rate)

    def _fit_decision_rule(self, has_date: bool, has_place: bool, unknown_rate: float) -> DecisionRule:
        """Fit the rule for queries with or without a date and a place, of which `unknown_rate` have unknown artists."""
        sample_types = (KNOWN_ARTIST, UNKNOWN_ARTIST, SINGLETON_ARTIST)
        samples = [self._get_samples(sample_type) for sample_type in sample_types]
        true_indices = np.concatenate([indices for indices, _ in samples])
        feature_matrices = np.concatenate([matrices for _, matrices in samples])

        # Importance weights give each sample type its assumed proportion, and sum to the number of distinct works.
        counts = np.array([len(indices) for indices, _ in samples])
        proportions = np.array([1 - unknown_rate, unknown_rate - self._singleton_rate, self._singleton_rate])
        work_count = counts[KNOWN_ARTIST] + counts[SINGLETON_ARTIST]
        sample_weights = np.repeat(proportions * work_count / np.maximum(counts, 1), counts)

        if not has_place:
            feature_matrices[..., PLACE_LOG_RATIO] = 0
        if not has_date:
            feature_matrices[..., DATE_LOG_RATIO] = 0
            # Without a date, only the padding rows are ruled out.
            feature_matrices[..., RULED_OUT] = feature_matrices[..., INTERCEPT] == 0
        targets = np.eye(MAX_CANDIDATES + 1)[true_indices]
        # If the true artist is ruled out, the target is the outside option.
        targets[:, :-1] *= 1 - feature_matrices[..., RULED_OUT]
        targets[:, -1] = 1 - targets[:, :-1].sum(axis=1)

        coefficients = _fit_conditional_logit(feature_matrices, targets, sample_weights)
        confidences = _compute_confidences(feature_matrices, coefficients)
        return DecisionRule(coefficients, _select_accept_threshold(confidences, sample_weights))


def _fit_conditional_logit(feature_matrices: Floats, targets: Floats, sample_weights: Floats) -> Floats:
    """Return the maximum a posteriori coefficients of the conditional logit model, by BFGS.

    Args:
        feature_matrices: Shape (samples, MAX_CANDIDATES, FEATURE_COLUMN_COUNT).
        targets: One-hot choices, shape (samples, MAX_CANDIDATES + 1). The last column is the outside option.
        sample_weights: Shape (samples,).
    """
    from scipy.optimize import minimize

    prior = np.array(PRIOR_COEFFICIENTS)

    def compute_loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        probabilities = _compute_choice_probabilities(feature_matrices, coefficients)
        negative_log_likelihood = -sample_weights @ np.log((probabilities * targets).sum(axis=1) + 1e-300)
        score_gradients = (probabilities - targets)[:, :-1] * sample_weights[:, None]
        gradient = np.tensordot(score_gradients, feature_matrices[..., :RULED_OUT], 2)
        offset_from_prior = coefficients - prior
        loss = negative_log_likelihood + PRIOR_PRECISION * (offset_from_prior @ offset_from_prior) / 2
        return loss, gradient + PRIOR_PRECISION * offset_from_prior

    return minimize(compute_loss_and_gradient, prior, jac=True).x


def _select_accept_threshold(confidences: Floats, sample_weights: Floats) -> float:
    """Return the confidence at which the weighted mean of all higher confidences falls below `TARGET_PRECISION`.

    The result is clipped to the range from `MIN_ACCEPT_THRESHOLD` to `TARGET_PRECISION`.
    """
    order = np.argsort(-confidences)
    is_below_target = np.cumsum((sample_weights * (confidences - TARGET_PRECISION))[order]) < 0
    threshold = confidences[order][is_below_target].max(initial=0)
    return float(np.clip(threshold, MIN_ACCEPT_THRESHOLD, TARGET_PRECISION))


def _compute_confidences(feature_matrices: Floats, coefficients: Floats) -> Floats:
    """Return the probability of each sample's top candidate, shape (samples,)."""
    return _compute_choice_probabilities(feature_matrices, coefficients)[:, :-1].max(axis=1)


def _compute_choice_probabilities(feature_matrices: Floats, coefficients: Floats) -> Floats:
    """Return the probability of each candidate and then of the outside option, shape (..., MAX_CANDIDATES + 1)."""
    scores = np.where(feature_matrices[..., RULED_OUT], -np.inf, feature_matrices[..., :RULED_OUT] @ coefficients)
    outside_score = np.zeros((*scores.shape[:-1], 1))
    return softmax(np.concatenate([scores, outside_score], axis=-1))


def has_accepted_candidate(candidates: list[Candidate]) -> bool:
    """Return whether the first of the ranked `candidates` exists and is accepted."""
    return bool(candidates) and candidates[0].is_accepted


def apply_crop_check(full_candidates: list[Candidate], cropped_candidates: list[Candidate]) -> list[Candidate]:
    """Discount and reject `full_candidates`, unless the same artist ranks first on the tightly cropped picture.

    The crop removes the edges, where frames and inscriptions can cause a spurious match.
    """
    if cropped_candidates and cropped_candidates[0].artist_id == full_candidates[0].artist_id:
        return full_candidates
    return [
        replace(candidate, probability=candidate.probability * CROP_MISMATCH_DISCOUNT, is_accepted=False)
        for candidate in full_candidates
    ]
