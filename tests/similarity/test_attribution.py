"""Artist attribution and date estimation, on synthetic vectors."""

import numpy as np
import pytest

from sfumato.similarity.attribution import gallery
from sfumato.similarity.attribution.attributor import Attributor, Candidate, apply_crop_check, has_accepted_candidate
from sfumato.similarity.attribution.careers import MetadataTable, WorkMetadata, estimate_active_years
from sfumato.similarity.attribution.date_estimation import DateEstimator
from sfumato.similarity.search.index import VectorIndex

NAN = float("nan")
UNKNOWN_METADATA = WorkMetadata()


class SyntheticArtists:
    """260 artists, each with a centroid and a year. The first coordinate of the centroid encodes the year."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.centroids = self.rng.normal(0, 0.7, (260, 24))
        self.years = self.rng.uniform(1500, 1900, 260)
        self.centroids[:, 0] = self.years / 40

    def sample_vectors(self, artist_ids):
        """Return the vector of a new work for each of `artist_ids`."""
        return (self.centroids[artist_ids] + self.rng.normal(0, 0.6, (len(artist_ids), 24))).astype(np.float32)


@pytest.fixture
def artists(monkeypatch):
    monkeypatch.setattr(gallery, "NEIGHBOUR_COUNT", 96)
    return SyntheticArtists()


def build_metadata_table(artist_ids, years=NAN, place_ids=-1, lifespan=NAN):
    """Return a table in which every work is a separate group, and every artist has the same `lifespan`."""
    work_count = len(artist_ids)
    years = np.broadcast_to(years, work_count)
    place_ids = np.broadcast_to(place_ids, work_count)
    lifespans = np.broadcast_to(lifespan, (artist_ids.max() + 1, 2))
    return MetadataTable(artist_ids, np.arange(work_count), years, years, place_ids, lifespans)


def rank_candidates(attributor, vector, metadata=UNKNOWN_METADATA):
    """Rank the candidates for a picture that is not in the collection."""
    return attributor.rank_candidates(vector, excluded_group=None, metadata=metadata, is_unattributed=False)


def test_attribution_and_date_intervals_are_calibrated_for_seen_and_unseen_artists(artists):
    artist_ids = np.repeat(np.arange(200), 12)
    index = VectorIndex(artists.sample_vectors(artist_ids))
    attributor = Attributor(index, build_metadata_table(artist_ids))

    query_artist_ids = np.tile(np.arange(250), 2)
    is_seen = query_artist_ids < 200
    top_candidates = [rank_candidates(attributor, vector)[0] for vector in artists.sample_vectors(query_artist_ids)]
    is_correct = np.array([candidate.artist_id for candidate in top_candidates]) == query_artist_ids
    is_accepted = np.array([candidate.is_accepted for candidate in top_candidates])
    probabilities = np.array([candidate.probability for candidate in top_candidates])
    assert probabilities.mean() == pytest.approx(is_correct.mean(), abs=0.06)
    assert is_correct[is_accepted].mean() > 0.8
    assert is_accepted[is_seen].mean() > 0.5
    assert (probabilities[~is_seen] >= 0.55).mean() < 0.2

    estimator = DateEstimator(index, artists.years[artist_ids], groups=np.arange(2400), artist_groups=artist_ids)
    unseen_artist_ids = np.tile(np.arange(200, 260), 5)
    estimates = [estimator.estimate_date(vector, None) for vector in artists.sample_vectors(unseen_artist_ids)]
    _, start_years, end_years = np.array(estimates).T
    true_years = artists.years[unseen_artist_ids]
    coverage = ((start_years <= true_years) & (true_years <= end_years)).mean()
    assert 0.7 < coverage < 0.92


@pytest.mark.parametrize(
    ("are_artists_seen", "min_rate", "max_rate"), [(False, 0.8, 0.9), (True, 0.2, 0.35)], ids=["unseen", "seen"]
)
def test_unknown_artist_rate_is_estimated_from_unattributed_works(artists, are_artists_seen, min_rate, max_rate):
    attributed_ids = np.repeat(np.arange(60), 6)
    true_unattributed_ids = np.tile(range(60) if are_artists_seen else range(200, 260), 2)
    vectors = artists.sample_vectors(np.append(attributed_ids, true_unattributed_ids))
    artist_ids = np.append(attributed_ids, np.full(120, -1))
    unattributed_mask = artist_ids < 0
    attributor = Attributor(VectorIndex(vectors), build_metadata_table(artist_ids), unattributed_mask)
    assert min_rate <= attributor.unknown_artist_rate <= max_rate

    rows = np.flatnonzero(unattributed_mask)
    rankings = attributor.rank_candidates_batch(rows, vectors[rows], is_unattributed=True)
    acceptance_rate = np.mean([has_accepted_candidate(candidates) for candidates in rankings])
    if are_artists_seen:
        assert acceptance_rate > 0.6
    else:
        assert acceptance_rate < 0.1


def test_gallery_of_one_or_two_artists_rejects_an_impostor():
    rng = np.random.default_rng(0)
    centroids = 2 * np.eye(3, 30)
    artist_ids = np.repeat([0, 1], [60, 3])
    vectors = centroids[artist_ids] + rng.normal(0, 0.25, (len(artist_ids), 30))
    genuine_vector = centroids[0] + rng.normal(0, 0.25, 30)
    impostor_vector = centroids[2] + rng.normal(0, 0.25, 30)

    one_artist_attributor = Attributor(VectorIndex(vectors), build_metadata_table(np.where(artist_ids == 0, 0, -1)))
    assert rank_candidates(one_artist_attributor, impostor_vector) == []

    two_artist_attributor = Attributor(VectorIndex(vectors), build_metadata_table(artist_ids))
    assert not has_accepted_candidate(rank_candidates(two_artist_attributor, impostor_vector))
    assert has_accepted_candidate(rank_candidates(two_artist_attributor, genuine_vector))


@pytest.mark.parametrize(
    ("date_range", "is_candidate"),
    [
        ((NAN, NAN), True),
        ((1600, 1699), True),
        ((1605, NAN), True),
        ((1606, NAN), False),
        ((1668, 1669), False),
        ((NAN, 1530), False),
    ],
)
def test_date_outside_the_lifespan_excludes_the_artist_of_an_identical_vector(artists, date_range, is_candidate):
    artist_ids = np.repeat(np.arange(10), 6)
    vectors = artists.sample_vectors(artist_ids)
    attributor = Attributor(VectorIndex(vectors), build_metadata_table(artist_ids, years=1590.0, lifespan=[1525, 1605]))
    candidates = rank_candidates(attributor, vectors[0], WorkMetadata(*date_range))
    candidate_ids = [candidate.artist_id for candidate in candidates]
    assert (0 in candidate_ids) == is_candidate


@pytest.mark.parametrize(
    ("lifespan", "date_ranges", "expected"),
    [
        ((1606, 1669), [(1630, 1630), (1900, 1900)], (1618, 1669)),
        ((NAN, NAN), [(1630, 1630), (1640, 1644), (1600, 1699)], (1620, 1652)),
        ((NAN, NAN), [(1630, 1630), (1640, 1640), (1900, 1900)], (1620, 1685)),
        ((NAN, NAN), [(1600, 1699)], (1600, 1699)),
        ((NAN, 1531), [], (1441, 1531)),
        ((NAN, NAN), [], (-np.inf, np.inf)),
    ],
)
def test_active_years_come_from_the_lifespan_or_else_from_the_works(lifespan, date_ranges, expected):
    start_years, end_years = np.array(date_ranges, float).reshape(-1, 2).T
    assert estimate_active_years(*lifespan, start_years, end_years) == expected


def test_date_or_place_distinguishes_artists_with_the_same_centroid(artists):
    # Each odd artist has the centroid of the preceding even one, but another year and another place.
    artists.centroids[1:40:2] = artists.centroids[:40:2]
    years = [1600 + 30 * (artist_id % 2) for artist_id in range(40)]
    place_ids = [artist_id % 2 for artist_id in range(40)]
    artist_ids = np.repeat(np.arange(40), 8)
    table = build_metadata_table(
        artist_ids, np.array(years, float)[artist_ids], np.array(place_ids)[artist_ids], lifespan=[1570, 1660]
    )
    attributor = Attributor(VectorIndex(artists.sample_vectors(artist_ids)), table)

    def compute_accuracy(metadata_by_artist):
        query_artist_ids = np.arange(40)
        queries = zip(artists.sample_vectors(query_artist_ids), metadata_by_artist, strict=True)
        predicted_ids = [rank_candidates(attributor, vector, metadata)[0].artist_id for vector, metadata in queries]
        return np.mean(predicted_ids == query_artist_ids)

    assert compute_accuracy([UNKNOWN_METADATA] * 40) < 0.7
    assert compute_accuracy([WorkMetadata(start=year, end=year) for year in years]) > 0.85
    assert compute_accuracy([WorkMetadata(place=place_id) for place_id in place_ids]) > 0.85


def test_crop_check_rejects_a_candidate_that_does_not_rank_first_on_the_crop():
    full_candidates = [Candidate(3, 0.99, [], is_accepted=True)]
    assert apply_crop_check(full_candidates, [Candidate(3, 0.3, [])]) == full_candidates
    for cropped_candidates in ([], [Candidate(4, 0.3, []), Candidate(3, 0.2, [])]):
        [candidate] = apply_crop_check(full_candidates, cropped_candidates)
        assert candidate.is_accepted is False
        assert candidate.probability < 0.4


def test_approximate_search_compares_a_bounded_number_of_rows_and_agrees_with_exact_search(artists, monkeypatch):
    artist_ids = np.repeat(np.arange(200), 12)
    vectors = artists.sample_vectors(artist_ids)
    table = build_metadata_table(artist_ids)
    rows = np.arange(0, 2400, 8)
    exact_attributor = Attributor(VectorIndex(vectors), table)
    exact_rankings = exact_attributor.rank_candidates_batch(rows, vectors[rows], is_unattributed=False)
    expected_ids = np.array([candidates[0].artist_id for candidates in exact_rankings])

    index_sizes = []

    def build_and_record_index(index_vectors):
        index_sizes.append(len(index_vectors))
        return VectorIndex(index_vectors)

    monkeypatch.setattr(gallery, "VectorIndex", build_and_record_index)
    monkeypatch.setattr(gallery, "MAX_COMPARED_ROWS", 600)
    monkeypatch.setattr(gallery, "CLUSTERING_THRESHOLD", 100)
    monkeypatch.setattr(gallery, "SMALL_BATCH_SIZE", 4)
    monkeypatch.setattr(gallery, "LARGE_BATCH_SIZE", 20)
    approximate_attributor = Attributor(VectorIndex(vectors), table)
    approximate_attributor.calibration_samples = exact_attributor.calibration_samples
    candidates_by_row = {}
    for batch in gallery.batch_by_similarity(vectors, rows):
        rankings = approximate_attributor.rank_candidates_batch(batch, vectors[batch], is_unattributed=False)
        candidates_by_row.update(zip(batch, rankings, strict=True))

    assert set(index_sizes) == {600}
    predicted_ids = np.array([candidates_by_row[row][0].artist_id for row in rows])
    assert (predicted_ids == expected_ids).mean() > 0.9
