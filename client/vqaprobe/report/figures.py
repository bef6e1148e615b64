"""The report's figures. None holds text from a data set."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

_BLUE, _PALE_BLUE, _ORANGE = "#1f5fa8", "#a9c6e8", "#c9560c"


def _column(rows: Sequence[dict[str, Any]], name: str) -> np.ndarray:
    return np.array([row[name] for row in rows], dtype=float)  # None becomes NaN, which is not drawn


def _partial(axes: Axes, analysis: dict[str, Any]) -> None:
    rows = analysis["lengths"]
    share, accuracy = _column(rows, "percent_of_words"), _column(rows, "accuracy")
    axes.plot(share, _column(rows, "same_answer"), "o-", color=_BLUE, label="same answer as the whole question")
    if not np.isnan(accuracy).all():
        axes.plot(share, accuracy, "s-", color=_ORANGE, label="accuracy")
    _percent_x(axes, "share of the question's words, from its start")


def _pos_drop(axes: Axes, analysis: dict[str, Any]) -> None:
    rows = list(analysis["classes"].values())
    places = np.arange(len(rows))
    series = [
        (-0.2, "same_answer", _PALE_BLUE, "same answer, of all questions"),
        (0.2, "same_answer_with_class", _BLUE, "same answer, of those that have such a word"),
    ]
    for offset, name, colour, label in series:
        axes.bar_label(
            axes.bar(places + offset, _column(rows, name), 0.4, color=colour, label=label), fmt="%.0f", size=8
        )
    axes.set_xticks(places, list(analysis["classes"]))
    axes.set_xlabel("class of words dropped")


def _cross_image(axes: Axes, analysis: dict[str, Any]) -> None:
    rows = analysis["histogram"]
    start, accuracy = _column(rows, "from_percent"), _column(rows, "accuracy")
    width = start[1] - start[0]
    axes.bar(start, _column(rows, "questions"), width, align="edge", color=_PALE_BLUE, ec="white", label="questions")
    axes.plot(start, _column(rows, "at_least"), color=_BLUE, label="questions at this share or above")
    if not np.isnan(accuracy).all():
        axes.plot(start + width / 2, accuracy, "s", color=_ORANGE, label="accuracy in the bin")
    _percent_x(axes, "share of a question's images that get its commonest answer")


def _percent_x(axes: Axes, label: str) -> None:
    axes.set(xlim=(-2, 102), xticks=range(0, 101, 10), xlabel=label)
    axes.xaxis.set_major_formatter(PercentFormatter(decimals=0))


_FIGURES = {"partial": _partial, "pos-drop": _pos_drop, "cross-image": _cross_image}


def figure_urls(report: dict[str, Any]) -> dict[str, str]:
    """An SVG data URL for each probe that the report has."""
    urls = {}
    for probe in filter(report.__contains__, _FIGURES):
        figure = Figure(figsize=(8.4, 3.8), layout="constrained")
        axes = figure.subplots()
        _FIGURES[probe](axes, report[probe])
        axes.set(ylim=(0, 106), axisbelow=True)
        axes.yaxis.set_major_formatter(PercentFormatter(decimals=0))
        axes.grid(axis="y", color="#e6e6e6")
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        svg = io.BytesIO()
        with matplotlib.rc_context({"svg.hashsalt": probe}):  # the same audit gives the same bytes
            figure.savefig(svg, format="svg", metadata={"Date": None})
        urls[probe] = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return urls
