"""The HTML evaluation report for spaces."""

from typing import Any

import pandas as pd

from sfumato.reports.rendering import create_figure, render_figure, render_template


def render_space_report(scores: pd.DataFrame, knn_accuracies: pd.DataFrame, sections: list[dict[str, Any]]) -> str:
    """Return a self-contained HTML page that compares spaces.

    Args:
        scores: A row for each `space` and metric (`figure`), with the columns `share`, `low`, `high` and `count`.
        knn_accuracies: The k-nearest-neighbour accuracy, with a row for each k and a column for each space. If it is
            empty, the page has no plot.
        sections: For each space to illustrate, its `name`, the caption `about` of its heat map, and encoded images
            under `map` and optionally `heat`, `reconstructions`, `interpolations` and `samples`.
    """
    scores_by_space: dict[str, dict[str, Any]] = {}
    for score in scores.to_dict("records"):
        scores_by_space.setdefault(score["space"], {})[score["figure"]] = score
    return render_template(
        "spaces.html",
        scores_by_space=scores_by_space,
        first_space_scores=next(iter(scores_by_space.values())),
        knn_plot=None if knn_accuracies.empty else _render_knn_plot(knn_accuracies),
        sections=sections,
    )


def _render_knn_plot(knn_accuracies: pd.DataFrame) -> bytes:
    """Return an SVG plot of accuracy against k, with a line for each space."""
    from matplotlib.ticker import PercentFormatter

    with create_figure(7.5, 3.4) as figure:
        axes = figure.subplots()
        for space_name, accuracies in knn_accuracies.items():
            # Matplotlib omits a label that starts with an underscore from the legend, hence the space.
            axes.plot(accuracies, "o-", label=f" {space_name}")
        axes.set(xlabel="Neighbours (k)", ylabel="Accuracy", xticks=knn_accuracies.index, ylim=(0, None))
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        figure.legend(loc="outside right upper")
        return render_figure(figure)
