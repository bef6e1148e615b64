import gzip

import pytest

from tests.samples import write_json
from vqaprobe_core.datasets import Question, read_dataset
from vqaprobe_core.errors import VqaProbeError

QUESTIONS = [
    {"question_id": 7, "image_id": 1, "question": "Why?"},
    {"question_id": 8, "image_id": 2, "question": "Who?"},
]
ANNOTATIONS = [
    {"question_id": 8, "image_id": 2, "answer_type": "other", "answers": [{"answer": "a chef"}, {"answer": 3}]},
    {"question_id": 7, "image_id": 1, "answers": [{"answer": "rain", "answer_id": 1}]},
]


@pytest.mark.parametrize("bare_lists", [False, True])
def test_official_files_and_vqa_cp_lists(tmp_path, bare_lists):
    questions = [row | {"coco_split": "val2014"} for row in QUESTIONS] if bare_lists else {"questions": QUESTIONS}
    annotations = ANNOTATIONS if bare_lists else {"annotations": ANNOTATIONS}
    dataset = read_dataset(write_json(tmp_path / "q.json", questions), write_json(tmp_path / "a.json", annotations))
    assert dataset == [Question(7, 1, "Why?", ("rain",)), Question(8, 2, "Who?", ("a chef", "3"), "other")]


@pytest.mark.parametrize(
    ("questions", "annotations", "message"),
    [
        (QUESTIONS * 2, ANNOTATIONS, "question id 7 2 times"),
        (QUESTIONS, ANNOTATIONS[:1], "no annotation for question 7"),
        ([QUESTIONS[0] | {"image_id": 5}], ANNOTATIONS, "do not belong together"),
        ({"annotations": ANNOTATIONS}, ANNOTATIONS, "missing required field `questions`"),
        ([], ANNOTATIONS, "holds no questions"),
    ],
)
def test_faults_are_named(tmp_path, questions, annotations, message):
    with pytest.raises(VqaProbeError, match=message):
        read_dataset(write_json(tmp_path / "q.json", questions), write_json(tmp_path / "a.json", annotations))


@pytest.mark.parametrize(
    "content",
    [
        'image_id,question,answer\n007,"Red, or blue?",None\n12,How many?,2\n',
        "\ufeffImage ID;Question ;ANSWER\r\n007;Red, or blue?;None\r\n;;\r\n\r\n12; How many?;2\r\n",
        "image_id\tquestion\tanswer\n007\tRed, or blue?\tNone\n12\tHow many?\t2",
    ],
)
@pytest.mark.parametrize("name", ["q [1].csv", "q.csv.gz"])
def test_tables_as_people_save_them(tmp_path, content, name):
    (tmp_path / name).write_bytes(gzip.compress(content.encode()) if name.endswith("gz") else content.encode())
    expected = [Question(0, "007", "Red, or blue?", ("None",)), Question(1, 12, "How many?", ("2",))]
    assert read_dataset(tmp_path / name) == expected


def test_a_table_without_a_needed_column(tmp_path):
    (tmp_path / "q.csv").write_text("picture,question\n1,Why?\n")
    with pytest.raises(VqaProbeError, match="no column 'image_id'"):
        read_dataset(tmp_path / "q.csv")


@pytest.mark.parametrize(
    ("prefix", "count", "references"),
    [("coco/val", 5031, 1), ("coco/vqa2", 1106, 10), ("formats/vqa2_small", 589, 10), ("formats/vizwiz", 200, 10)],
)
def test_published_files(real_data, prefix, count, references):
    dataset = read_dataset(real_data / f"{prefix}_questions.json", real_data / f"{prefix}_annotations.json")
    assert len(dataset) == count
    assert {len(question.references) for question in dataset} == {references}
