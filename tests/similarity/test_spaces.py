"""Similarity spaces on a collection: training, active learning, attribution, heat maps and the map."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

import sfumato
from sfumato import Collection, SfumatoError
from sfumato.evaluation.triplets import compute_triplet_margins
from sfumato.pictures.synthetic import STYLE_GENERATORS, generate_picture
from sfumato.similarity.active_learning import select_informative_triplets
from sfumato.similarity.metric_learning import make_initial_metric
from sfumato.similarity.spaces import Space

# A simulated annotator's perception: each manner is a point on a line, in an order unrelated to the encoder's.
POSITION_BY_MANNER = dict(zip(STYLE_GENERATORS, (0, 7, 1, 12, 3), strict=True))


def add_simulated_answers(collection, count):
    """Answer `count` triplets with the candidate that is nearer to the anchor in `POSITION_BY_MANNER`."""
    works = collection.works(results=False)
    positions = dict(zip(works["picture_id"], works["folder"].map(POSITION_BY_MANNER), strict=True))
    for anchor, first, second in collection.next_triplets(count, chosen=False, seed=0).to_numpy().tolist():
        first_distance = abs(positions[anchor] - positions[first])
        second_distance = abs(positions[anchor] - positions[second])
        if first_distance == second_distance:
            choice = 0
        elif first_distance < second_distance:
            choice = 1
        else:
            choice = 2
        collection.answer(anchor, first, second, choice)


def test_trained_space_improves_held_out_agreement_and_evaluate_reports_the_same(indexed_collection, cli):
    add_simulated_answers(indexed_collection, 300)
    card = json.loads(cli("train", "space", "--format", "json").stdout)
    agreement_before = card["agreement"]["answers"]["before"]["share"]
    agreement_after = card["agreement"]["answers"]["after"]["share"]
    assert agreement_after > agreement_before + 0.15
    assert agreement_after > 0.85
    scores = indexed_collection.evaluate("style", "my-style").scores
    assert scores.query("figure == 'agreement'")["share"].tolist() == [agreement_before, agreement_after]
    assert sfumato.embed([], "my-style").shape == (0, 1024)


def test_random_answers_leave_the_space_unchanged(indexed_collection, gallery):
    rng = np.random.default_rng(0)
    for picture_ids in indexed_collection.next_triplets(100, chosen=False, seed=1).to_numpy().tolist():
        indexed_collection.answer(*picture_ids, int(rng.integers(1, 3)))
    assert not indexed_collection.train_space("noise")["adapted"]
    assert np.array_equal(sfumato.embed(gallery / "dots", "noise"), sfumato.embed(gallery / "dots"))


def test_space_is_trained_from_a_label_column(indexed_collection, write_text_file):
    rows = [f"{manner} {number},{index % 2}" for index, manner in enumerate(STYLE_GENERATORS) for number in range(10)]
    indexed_collection.add(catalogue=write_text_file("\n".join(["file,room", *rows])))
    agreement = indexed_collection.train_space("rooms", label="room")["agreement"]["labels"]
    assert agreement["before"]["share"] < 0.85
    assert agreement["after"]["share"] > 0.95


def test_invalid_space_requests_raise_errors_with_the_cause(indexed_collection):
    with pytest.raises(SfumatoError, match="at least 10 answers"):
        indexed_collection.train_space()
    with pytest.raises(SfumatoError, match=r'train_space\(model="vae"\)'):
        indexed_collection.interpolate(1, 2)
    indexed_collection.train_classifier("folder", "mine")
    with pytest.raises(SfumatoError, match="another kind"):
        indexed_collection.train_space("mine", label="folder")


def test_greyscale_framed_and_tinted_copies_retrieve_the_original(indexed_collection, gallery, tmp_path):
    original_path = gallery / "facets" / "facets 3.jpg"
    picture = Image.open(original_path)
    greyscale = picture.convert("L")
    framed = ImageOps.expand(ImageOps.expand(picture, 14, "#432"), 30, "#a83")
    tinted = Image.fromarray((np.asarray(picture) * (1, 0.92, 0.8)).astype(np.uint8))
    for copy in (greyscale, framed, tinted):
        copy.save(tmp_path / "copy.png")
        assert indexed_collection.similar(tmp_path / "copy.png", count=1)["path"][0] == str(original_path.resolve())


def test_active_learning_avoids_uninformative_answered_and_duplicate_triplets():
    rng = np.random.default_rng(0)
    metric_inputs = rng.normal(0, 0.4, (400, 30)).astype(np.float32)
    metric = make_initial_metric(30)
    triplets = rng.integers(400, size=(200, 3))

    def select_indices(candidate_triplets, count, answered_triplets=triplets[:0]):
        return select_informative_triplets(metric_inputs, metric, answered_triplets, candidate_triplets, count)

    # The first 100 triplets have the same candidate twice, so their answers carry no information.
    half_degenerate_triplets = np.vstack([triplets[:100, [0, 1, 1]], triplets[100:]])
    assert select_indices(half_degenerate_triplets, 20).min() >= 100

    # Some of the first 20 triplets are selected, unless each has been answered 20 times.
    assert select_indices(triplets[:40], 10).min() < 20
    assert select_indices(triplets[:40], 10, answered_triplets=np.repeat(triplets[:20], 20, axis=0)).min() >= 20

    # Among 10 copies each of 20 triplets, a random sample of 20 would contain about 13 distinct triplets.
    selected_indices = select_indices(np.repeat(triplets[:20], 10, axis=0), 20)
    assert len(set(selected_indices)) == 20
    assert len(set(selected_indices // 10)) >= 17


def test_next_triplets_are_distinct_and_have_three_different_pictures(indexed_collection):
    add_simulated_answers(indexed_collection, 30)
    triplets = indexed_collection.next_triplets(20, seed=0)
    assert (triplets.nunique(axis=1) == 3).all()
    assert len(triplets.drop_duplicates()) == 20


def test_attribution_excludes_qualified_or_anonymous_artists_and_the_query_work(
    indexed_collection, gallery, write_text_file, tmp_path, cli
):
    artist_by_manner = {
        "dots": "Synthetic Dots",
        "drips": "Anonymous",
        "facets": "Workshop of Synthetic Facets",
        "halftone": "Unsure",
    }
    rows = [
        f"{manner} {number},{artist},{1900 + 9 * index + number}"
        for index, (manner, artist) in enumerate(artist_by_manner.items())
        for number in range(10)
    ]
    rows.append("colour fields 0,Synthetic Single,1960")
    rows += [f"colour fields {number},Synthetic Fields,1960" for number in range(1, 10)]
    indexed_collection.add(catalogue=write_text_file("\n".join(["file,artist,date", *rows])))

    generate_picture("dots", 77).save(tmp_path / "new.jpg")
    result = json.loads(cli("attribute", "new.jpg", "--format", "json").stdout)
    assert result["artist"] == "Synthetic Dots"
    assert result["artists_known"] == 3
    assert 1900 <= result["date"]["year"] <= 1909
    assert all("dots" in work["path"] for work in result["candidates"][0]["works"])
    assert "not authenticate" in cli("attribute", "new.jpg").stderr

    assert indexed_collection.attribute(gallery / "drips" / "drips 1.jpg")["artist"] is None

    # The query is a copy of the only work of Synthetic Single.
    Image.open(gallery / "colour fields" / "colour fields 0.jpg").save(tmp_path / "copy.png")
    result = indexed_collection.attribute(tmp_path / "copy.png")
    assert result["same_work_as"]
    assert "Synthetic Single" not in [candidate["artist"] for candidate in result["candidates"]]


def test_heat_map_highlights_the_half_that_matches_the_label_or_the_other_picture(gallery, tmp_path, cli):
    picture = generate_picture("colour fields", 1).resize((480, 360))
    picture.paste(generate_picture("halftone", 1).resize((240, 360)), (240, 0))
    path = tmp_path / "halves.png"
    picture.save(path)

    [label_heat_map] = Collection().explain(path, label="pop art").heats
    assert label_heat_map[:, 4:].mean() > label_heat_map[:, :3].mean()
    similarity_heat_map, _ = Collection().explain(path, gallery / "halftone" / "halftone 1.jpg").heats
    assert similarity_heat_map[:, 4:].mean() > similarity_heat_map[:, :3].mean()

    assert not (tmp_path / "collection").exists()
    assert "someone's work" in cli("explain", path, "-o", path, status=1).stderr


def test_map_clusters_manners_and_keeps_coordinates_when_a_picture_is_added(indexed_collection, tmp_path, cli):
    cli("map", "--colour", "folder")
    assert Image.open(tmp_path / "map.png").width > 800
    map_before = indexed_collection.map()
    generate_picture("dots", 77).save(tmp_path / "new.jpg")
    indexed_collection.add(tmp_path / "new.jpg")
    map_after = indexed_collection.map()
    assert map_after[["x", "y"]][:50].equals(map_before[["x", "y"]])

    coordinates = map_after[["x", "y"]].to_numpy()
    distances = np.linalg.norm(coordinates[:, None] - coordinates[:50], axis=2)
    neighbour_rows = distances.argsort(axis=1)[:, 1]
    neighbour_labels = map_before["folder"].to_numpy()[neighbour_rows]
    assert (neighbour_labels == [*map_before["folder"], "dots"]).mean() > 0.9


@pytest.fixture(scope="module")
def trained_collection(real_gallery_collection, tmp_path_factory):
    """A collection with the portrait paper's models: vae, vae-triplet and vgg16-triplet."""
    directory = tmp_path_factory.mktemp("paper-models") / "collection"
    collection = Collection(shutil.copytree(real_gallery_collection.path, directory))
    add_simulated_answers(collection, 150)
    collection.train_space(model="vae", side=32, epochs=4, batch_size=8)
    collection.train_space(model="vae-triplet", start="vae", epochs=1)
    collection.train_space(model="vgg16-triplet", epochs=3)
    return collection


@pytest.mark.train
def test_training_reduces_reconstruction_loss_and_improves_agreement(trained_collection):
    cards = trained_collection.cards()
    history = cards["vae"]["history"]
    assert history[-1]["reconstruction"] < history[0]["reconstruction"]
    agreement = trained_collection.evaluate("vgg16", "vgg16-triplet").scores.set_index("space")["share"]
    assert agreement["vgg16-triplet"] > agreement["vgg16"] + 0.1
    assert agreement["vgg16-triplet"] == cards["vgg16-triplet"]["agreement"]["answers"]["after"]["share"]


@pytest.mark.train
def test_grad_cam_highlights_the_half_that_matches_the_positive_at_any_margin(trained_collection, gallery, tmp_path):
    picture = generate_picture("dots", 77)
    picture.paste(generate_picture("facets", 77).crop((280, 0, 560, 448)), (280, 0))
    path = tmp_path / "halves.png"
    picture.save(path)
    dots_path = gallery / "dots" / "dots 1.jpg"
    facets_path = gallery / "facets" / "facets 1.jpg"

    # One order of the candidates satisfies the triplet margin, and the other violates it.
    vectors = sfumato.embed([path, dots_path, facets_path], "vgg16")
    [margin] = compute_triplet_margins(vectors, np.array([[0, 1, 2]]))
    assert abs(margin) > 1

    cases = [(dots_path, facets_path, slice(0, 7)), (facets_path, dots_path, slice(7, 14))]
    for positive_path, negative_path, expected_columns in cases:
        heat_maps = trained_collection.explain(path, positive_path, negative_path, space="vgg16").heats
        assert [heat_map.shape for heat_map in heat_maps] == [(14, 14)] * 3
        assert heat_maps[0][:, expected_columns].sum() > 0.75 * heat_maps[0].sum()


@pytest.mark.train
def test_mlp_head_gradient_matches_central_differences(trained_collection):
    space = Space.from_name("vgg16-triplet", trained_collection.path)
    rng = np.random.default_rng(0)
    # float64 allows a perturbation so small that no ReLU input changes sign.
    features = rng.random((1, 4096))
    perturbation = rng.normal(0, 1e-7, (1, 4096))
    output_gradient = rng.random((1, 1024))
    forward_vectors = space.space_type.embed(space, features + perturbation)
    backward_vectors = space.space_type.embed(space, features - perturbation)
    input_gradient = space.backpropagate_gradient(features, output_gradient)
    central_difference = ((forward_vectors - backward_vectors) * output_gradient).sum() / 2
    assert central_difference == pytest.approx((input_gradient * perturbation).sum(), rel=1e-3)


@pytest.mark.train
def test_interpolation_and_evaluation_report_cover_the_trained_models(trained_collection, tmp_path):
    strips = trained_collection.interpolate(1, 25, steps=4, output=tmp_path / "interpolation.png")
    assert [len(strip) for strip in strips] == [4, 4]
    assert strips[0][0] != strips[0][-1]

    report_path = tmp_path / "report.html"
    result = trained_collection.evaluate("vae", "vae-triplet", "vgg16-triplet", label="folder", report=report_path)
    assert result.neighbours.loc[1, "vgg16-triplet"] > 0.9
    report_html = report_path.read_text(encoding="utf-8")
    assert report_html.count("Interpolations") == 2
    assert report_html.count("Grad-CAM") == 3
