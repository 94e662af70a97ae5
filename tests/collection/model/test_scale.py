"""The algorithms and caches that a large collection uses, tested with lowered size thresholds."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfumato import Collection, SfumatoError
from sfumato.arrays import find_indices
from sfumato.catalogue import writers
from sfumato.collection.features import vectors as collection_vectors
from sfumato.collection.features.feature_store import FeatureStore
from sfumato.collection.model import catalogue_table, snapshot
from sfumato.evaluation.splits import find_connected_components
from sfumato.similarity import layout
from sfumato.similarity.search import index, neighbours
from sfumato.store import cache

VECTOR_COUNT = 6000


@pytest.fixture(scope="module")
def clustered_vectors():
    """Vectors in 200 Gaussian clusters, with a mean that is far from the origin."""
    rng = np.random.default_rng(0)
    centres = 3 + rng.normal(size=(200, 96))
    noise = rng.normal(size=(VECTOR_COUNT, 96))
    return (centres[np.arange(VECTOR_COUNT) % len(centres)] + noise).astype(np.float32)


def find_exact_neighbours(vectors, query_rows, count):
    """Return the `count` nearest other rows of each query row, by brute force."""
    return np.array([np.argsort(np.linalg.norm(vectors - vectors[row], axis=1))[1 : count + 1] for row in query_rows])


def compute_recall(actual_neighbours, expected_neighbours):
    pairs = zip(actual_neighbours, expected_neighbours, strict=True)
    return np.mean([len(set(actual) & set(expected)) / len(expected) for actual, expected in pairs])


def test_binary_code_index_has_high_recall_with_a_small_shortlist(clustered_vectors, monkeypatch):
    monkeypatch.setattr(index, "SHORTLIST_SIZE", 60)
    simhash = index.SimHashEncoder(clustered_vectors.mean(axis=0))
    code_index = index.BinaryCodeIndex(clustered_vectors, simhash, simhash(clustered_vectors))
    query_rows = range(100)
    nearest_rows = [
        code_index.find_nearest(clustered_vectors[row], 10, np.arange(VECTOR_COUNT) != row)[0] for row in query_rows
    ]
    assert compute_recall(nearest_rows, find_exact_neighbours(clustered_vectors, query_rows, 10)) > 0.97


@pytest.mark.parametrize(("max_exact_pairs", "min_recall"), [(10**9, 1), (0, 0.9)], ids=["exact", "approximate"])
def test_find_nearest_rows_returns_neighbours_and_squared_distances(clustered_vectors, max_exact_pairs, min_recall):
    query_rows = np.arange(0, VECTOR_COUNT, 31)
    nearest_rows, squared_distances = neighbours.find_nearest_rows(
        clustered_vectors, query_rows, 5, max_exact_pairs, probe_count=16
    )
    assert compute_recall(nearest_rows, find_exact_neighbours(clustered_vectors, query_rows, 5)) >= min_recall
    differences = clustered_vectors[nearest_rows] - clustered_vectors[query_rows, None]
    assert np.allclose(squared_distances, np.square(differences).sum(axis=2), rtol=1e-3)


def test_find_nearest_rows_pads_missing_neighbours():
    nearest_rows, _ = neighbours.find_nearest_rows(
        np.eye(2, dtype=np.float32), np.arange(2), neighbour_count=3, max_exact_pairs=4, probe_count=1
    )
    assert nearest_rows.tolist() == [[1, -1, -1], [0, -1, -1]]


@given(st.lists(st.floats(-9, 9) | st.just(np.nan), max_size=200), st.integers(1, 12))
def test_argsmallest_matches_a_full_sort_and_skips_nan(values, count):
    values = np.array(values)
    assert sorted(values[index.argsmallest(values, count)]) == sorted(values[~np.isnan(values)])[:count]


@given(st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=25))
def test_connected_components_are_labelled_by_their_lowest_node(edges):
    expected_roots = list(range(20))
    for first_node, second_node in edges:
        merged_roots = {expected_roots[first_node], expected_roots[second_node]}
        expected_roots = [min(merged_roots) if root in merged_roots else root for root in expected_roots]
    roots = find_connected_components(np.arange(20), pairs=np.array(edges, int).reshape(-1, 2))
    assert roots.tolist() == expected_roots


@given(st.lists(st.integers(0, 9)), st.lists(st.integers(0, 9), unique=True))
def test_find_indices_matches_list_index(queries, values):
    expected = [values.index(query) if query in values else -1 for query in queries]
    assert find_indices(np.array(queries, int), np.array(values, int)).tolist() == expected


def test_row_cache_computes_each_row_once_and_recovers_from_a_partial_write(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "COMPUTE_BATCH_SIZE", 2)
    computed_keys = []

    def get_rows(keys, version=1, failing_key=None):
        """Return the row `[key, key * version]` of each key, and reset `computed_keys` to the cache misses."""
        keys = np.array(keys, np.uint64)

        def compute_rows(indices):
            batch = keys[indices]
            if failing_key in batch.tolist():
                raise KeyboardInterrupt
            computed_keys.extend(batch.tolist())
            return np.column_stack([batch, batch * version]).astype(np.float32)

        computed_keys.clear()
        return cache.Cache(tmp_path).get_or_compute_rows("products", version, keys, compute_rows)

    with pytest.raises(KeyboardInterrupt):
        get_rows([5, 3, 8, 9], failing_key=9)
    for suffix in ("rows", "keys"):
        with next(tmp_path.glob(f"cache/*.{suffix}")).open("ab") as file:
            file.write(b"cut")

    assert get_rows([9, 5, 9, 8])[:][:, 0].tolist() == [9, 5, 9, 8]
    assert computed_keys == [9, 8]
    assert get_rows([3, 8, 5])[np.array([2, 0])][:, 0].tolist() == [5, 3]
    assert computed_keys == []
    assert get_rows([3], version=2)[:].tolist() == [[3, 6]]
    assert len(list(tmp_path.glob("cache/*.rows"))) == 1


def test_vector_cache_is_rebuilt_after_deletion_and_invalidated_by_a_crop(indexed_collection):
    original = indexed_collection.similar(1)
    shutil.rmtree(indexed_collection.path / "cache")
    pd.testing.assert_frame_equal(Collection(indexed_collection.path).similar(1), original)
    indexed_collection.crop(int(original["picture_id"][0]), "0,0,0.3,0.3")
    assert indexed_collection.similar(1)["distance"].tolist() != original["distance"].tolist()


def test_retraining_invalidates_cached_predictions_even_if_the_mtime_is_unchanged(catalogued_collection):
    catalogued_collection.train_classifier("folder", "custom")
    assert catalogued_collection.works()["predicted_by_custom"][0] == "colour fields"
    original_mtime = (catalogued_collection.path / "models" / "custom" / "model.json").stat().st_mtime_ns

    catalogued_collection.train_classifier("artist", "custom")
    moved = Collection(shutil.move(catalogued_collection.path, catalogued_collection.path.with_name("moved")))
    os.utime(moved.path / "models" / "custom" / "model.json", ns=(original_mtime, original_mtime))
    assert moved.works()["predicted_by_custom"][0] == "Synthetic Colour Fields"


@pytest.mark.real_encoder
def test_large_collection_code_paths_give_the_same_results(catalogued_collection, monkeypatch, tmp_path):
    def run_queries(collection):
        collection.export(tmp_path / "works.csv")
        return {
            "similar": collection.similar(1)["picture_id"].tolist(),
            "search": collection.search("dots")["picture_id"].tolist(),
            "between": collection.between(1, 20)["picture_id"].tolist(),
            "export": pd.read_csv(tmp_path / "works.csv")["picture_id"].tolist(),
            "attribute": collection.attribute(1)["candidates"][0]["artist"],
        }

    expected = run_queries(catalogued_collection)
    monkeypatch.setattr(collection_vectors, "MAX_EXACT_SEARCH_ROWS", 40)
    monkeypatch.setattr(writers, "WRITE_BATCH_SIZE", 7)
    monkeypatch.setattr(layout, "MAX_TSNE_POINTS", 30)
    large_collection = Collection(catalogued_collection.path)
    assert run_queries(large_collection) == expected
    space_vectors = collection_vectors.SpaceVectors(FeatureStore(large_collection.snapshot()), "style")
    assert isinstance(space_vectors.index, index.BinaryCodeIndex)

    points = large_collection.map()
    nearest_rows = find_exact_neighbours(points[["x", "y"]].to_numpy(), range(50), 1)[:, 0]
    assert (points["folder"].to_numpy()[nearest_rows] == points["folder"]).mean() > 0.9


def test_export_filters_by_set_and_column_value(catalogued_collection, tmp_path, cli):
    catalogued_collection.save_set("Three", [1, 2, 11])
    cli("export", "some.xlsx", "--set", "Three", "--where", "artist=synthetic dots")
    assert pd.read_excel(tmp_path / "some.xlsx", engine="calamine")["picture_id"].tolist() == [11]
    with pytest.raises(SfumatoError, match="No work fits"):
        catalogued_collection.export(tmp_path / "none.csv", set_name="Unknown")


def test_catalogue_disk_cache_is_reused_and_reflects_corrections_and_imports(
    catalogued_collection, scans, write_text_file, monkeypatch
):
    collection_directory = catalogued_collection.path
    catalogued_collection.add(scans, write_text_file("Bestand,Titel\na,Kluwen\n", "dutch.csv"))
    catalogued_collection.correct(2, "title", "Corrected")
    expected = catalogued_collection.works()
    monkeypatch.setattr(snapshot, "MIN_PICTURES_FOR_DISK_CACHE", 0)
    pd.testing.assert_frame_equal(Collection(collection_directory).works(), expected)

    with monkeypatch.context() as patch:
        patch.setattr(catalogue_table, "read_catalogue_table", None)  # A cache miss raises TypeError.
        pd.testing.assert_frame_equal(Collection(collection_directory).works(), expected)
        Collection(collection_directory).correct(3, "Titel", "Later")
        assert Collection(collection_directory).works()["title"][2] == "Later"

    catalogued_collection.add(catalogue=write_text_file("Bestand,Titel\na,Knoop\n", "dutch.csv"))
    assert Collection(collection_directory).works()["title"][50] == "Knoop"
