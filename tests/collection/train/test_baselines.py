"""A classifier's report includes baselines that predict the label from catalogue columns alone."""

import pandas as pd

from sfumato.pictures.synthetic import STYLE_GENERATORS


def test_baselines_detect_a_label_that_is_confounded_with_the_image_source(indexed_collection, write_text_file):
    rows = []
    for manner_index, manner in enumerate(STYLE_GENERATORS):
        school = "North" if manner_index < 2 else "South"
        source = "b" if school == "North" else "a"
        for number in range(10):
            url = f"https://pictures.example/thumbs/{source}/{manner}{number}"
            rows.append({"file": f"{manner} {number}", "school": school, "shelf": f"S{number % 2}", "photo": url})
    indexed_collection.add(catalogue=write_text_file(pd.DataFrame(rows).to_csv(index=False)), columns={"file": "file"})
    indexed_collection.train_classifier("school", "schools")
    evaluation = indexed_collection.evaluate("schools")

    majority_name, majority_accuracy = evaluation.baselines.iloc[0]
    assert majority_name == "the commonest label"
    assert majority_accuracy == round((evaluation.predictions["label"] == "South").mean(), 4)
    best_name, best_accuracy = evaluation.baselines.iloc[1]
    assert best_name in ("the source in photo", "folder")
    assert best_accuracy == 1
    assert "the source in photo" in evaluation.html()
    assert not evaluation.baselines["baseline"].str.contains("school").any()
