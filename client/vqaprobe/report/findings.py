"""An audit's findings, a sentence each, for the terminal and the top of the page."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from vqaprobe.analyses.cross_image import MIN_IMAGES


class Finding(NamedTuple):
    title: str
    percent: float
    sentence: str  # follows the figure


def findings(report: dict[str, Any]) -> Iterator[Finding]:
    if report["accuracy"] is not None:
        by_type = ", ".join(f"{name} {value:.1f}%" for name, value in report["accuracy_by_type"].items())
        sentence = f"on {report['scored_questions']:,} questions, by the {report['scorer']} scorer"
        yield Finding("Accuracy", report["accuracy"], f"{sentence} ({by_type})." if by_type else f"{sentence}.")
    if partial := report.get("partial"):
        sentence = "of the answers are the same when only the first half of the question is asked."
        yield Finding("Partial questions", partial["same_answer_at_half"], sentence)
    if dropped := report.get("pos-drop"):
        name, most = min(dropped["classes"].items(), key=lambda entry: entry[1]["same_answer"])
        sentence = f"of the answers are the same without the {name}s, the class whose loss changes most answers."
        yield Finding("Dropped words", most["same_answer"], sentence)
    if across := report.get("cross-image"):
        sentence = f"of {across['questions']:,} questions get one answer on at least half of their images."
        if across["form"] == "sampled":
            sentence += f" Each was asked of {MIN_IMAGES} other images, so this is not the paper's figure."
        yield Finding("Across images", across["same_answer_on_half"], sentence)
    if (sensitivity := report.get("sensitivity")) and sensitivity["questions"]:
        sentence = (
            "of the answer's absolute sensitivity lies in its strongest region; "
            f"an even spread would give {sensitivity['even_share']:.1f}%."
        )
        yield Finding("Sensitivity", sensitivity["top_region_share"], sentence)
