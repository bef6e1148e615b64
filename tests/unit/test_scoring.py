from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqaprobe_core.results_file import score_results
from vqaprobe_core.scoring import accuracies, normalise


def score(answer, references, scorer="normalised"):
    return accuracies([[answer]], [references], scorer)[0, 0]


@pytest.mark.parametrize(("matches", "expected"), [(0, 0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1), (10, 1)])
def test_matches_of_ten(matches, expected):
    assert score("cat", ["cat"] * matches + ["dog"] * (10 - matches)) == pytest.approx(expected)


@given(st.lists(st.sampled_from(["cat", "dog", "owl"]), min_size=2, max_size=12))
def test_equals_the_mean_over_leave_one_out_subsets(references):
    subsets = list(combinations(references, len(references) - 1))
    expected = sum(min(1, subset.count("cat") / 3) for subset in subsets) / len(subsets)
    assert score("cat", references) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("references", "answer", "official", "normalised"),
    [
        (["black"] * 10, "Black.", 0, 1),
        (["2"] * 10, "two", 0, 1),
        (["t-shirt"] * 10, "t-shirt", 1, 1),
        (["none"] + ["3"] * 9, "none", 0.3, 0.3),
        (["black"] * 9 + ["grey"], "Black.", 1, 1),
        (["2"], "2", 1, 1),
        (["2"], "Two", 0, 1),
        (["2"], "3", 0, 0),
    ],
)
def test_the_two_scorers(references, answer, official, normalised):
    assert score(answer, references, "official") == pytest.approx(official)
    assert score(answer, references) == pytest.approx(normalised)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("The  Dog.\n", "dog"),
        ("1,000", "1000"),
        ("2.5", "2.5"),
        ("red/white", "red white"),
        ("red, white", "red white"),
        ("dont know", "don't know"),
        ("ten oclock", "10 o'clock"),
        ("couldnt've", "couldn't've"),
        ("well were its", "well were its"),
        ("12:30", "12:30"),
    ],
)
def test_normalisation(answer, expected):
    assert normalise(answer) == expected


@pytest.mark.parametrize("scorer", ["normalised", "official"])
def test_published_okvqa_results(real_data, scorer):
    folder = real_data / "scoring"
    scores = score_results(folder / "okvqa_results.json", folder / "okvqa_annotations.json", scorer, subset=False)
    assert scores["accuracy"] == 48.48
