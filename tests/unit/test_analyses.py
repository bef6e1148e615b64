import numpy as np

from vqaprobe.analyses import cross_image, partial, pos_drop
from vqaprobe.analyses.battery import Battery
from vqaprobe.analyses.sensitivity import Concentration
from vqaprobe_core.datasets import Question, read_dataset

NAN = float("nan")
BATTERY = Battery(
    questions=[],
    labels=[("full", ""), ("partial", "0"), ("partial", "50"), ("pos-drop", "noun"), ("pos-drop", "adverb")],
    answers=["a", "b"],
    answer=np.array([[0, 1, 0, 1, 0], [0, 1, 0, 0, 0], [1, 1, 1, 1, 1], [0, 1, 1, 0, 0]]),
    altered=np.array([[0, 1, 1, 1, 0], [0, 1, 1, 1, 0], [0, 1, 1, 0, 0], [0, 1, 1, 0, 0]], bool),
    accuracy=np.array([[1, 0, 1, 0, 1], [0.6, 0, 0.6, 0.6, 0.6], [NAN] * 5, [NAN] * 5]),
    full_score=np.zeros(4),
)


def test_partial():
    assert partial.analyse(BATTERY) == {
        "same_answer_at_half": 75,
        "lengths": [
            {"percent_of_words": 0, "same_answer": 25, "accuracy": 0},
            {"percent_of_words": 50, "same_answer": 75, "accuracy": 80},
        ],
    }


def test_pos_drop():
    assert pos_drop.analyse(BATTERY)["classes"] == {
        "noun": {"same_answer": 75, "accuracy": 30, "questions_with_class": 2, "same_answer_with_class": 50},
        "adverb": {"same_answer": 100, "accuracy": 80, "questions_with_class": 0, "same_answer_with_class": None},
    }


def test_cross_image():
    answers = {"half": "aabc", "all": "bbbb", "quarter": "abcd", "under half": "aabcd"}
    groups = [cross_image.Group(t, list(a), np.array([x == "a" for x in a], float)) for t, a in answers.items()]
    result = cross_image.analyse(groups)
    assert (result["same_answer_on_half"], result["same_answer_on_all"]) == (50, 25)
    filled = {
        row["from_percent"]: (row["at_least"], row["accuracy"]) for row in result["histogram"] if row["questions"]
    }
    assert filled == {25: (100, 25), 40: (75, 40), 50: (50, 50), 95: (25, 0)}
    assert result["most_constant"][0] == {"question": "all", "answer": "b", "same": 4, "images": 4}


def test_grouping_ignores_spelling_and_counts_each_image_once():
    spellings = ["Is it  wet?", "is it wet", "IS IT WET ??"]
    questions = [Question(i, i, spellings[i % 3]) for i in range(25)]
    questions += [Question(100 + i, i % 24, "Is it dry?") for i in range(40)]
    assert cross_image.repeated_questions(questions) == [list(range(25))]


def test_vqa_v1_has_265_repeated_questions(real_data):
    questions = read_dataset(real_data / "vqa1_val_text.csv.gz")
    assert len(questions) == 121_512
    assert len(cross_image.repeated_questions(questions)) == 265


def test_concentration():
    concentration = Concentration()
    for row in ([-3, 1], [1, 1, 1, 1], [0, 0]):
        concentration.add(np.array(row, np.float32))
    assert concentration.analyse() == {"questions": 2, "top_region_share": 50, "even_share": 37.5}
