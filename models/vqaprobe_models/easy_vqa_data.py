"""The easy-VQA data set (Victor Zhou, PyPI: easy-vqa), rewritten in the official VQA layout."""

import shutil
from pathlib import Path

import easy_vqa

from vqaprobe_core.folders import FolderKind, drafting, write_json

EASY_VQA = FolderKind("copy of easy-VQA", "source.json", "vqaprobe.easy-vqa", version=1)


def write_easy_vqa(target: Path, overwrite: bool) -> None:
    splits = {
        "train": (easy_vqa.get_train_questions(), easy_vqa.get_train_image_paths()),
        "test": (easy_vqa.get_test_questions(), easy_vqa.get_test_image_paths()),
    }
    with drafting(target, EASY_VQA, overwrite) as draft:
        (draft.output / "images").mkdir()
        for split, (columns, pictures) in splits.items():
            for number, picture in pictures.items():  # both splits number their pictures from zero
                shutil.copyfile(picture, draft.output / "images" / f"{split}_{number}.png")
            questions, annotations = [], []
            for question_id, (text, answer, number) in enumerate(zip(*columns, strict=True)):
                ids = {"question_id": question_id, "image_id": f"{split}_{number}"}
                answer_type = "yes/no" if answer in ("yes", "no") else "other"
                questions.append(ids | {"question": text})
                annotations.append(ids | {"answer_type": answer_type, "answers": [{"answer": answer}]})
            write_json(draft.output / f"{split}_questions.json", {"questions": questions}, indent=-1)
            write_json(draft.output / f"{split}_annotations.json", {"annotations": annotations}, indent=-1)
        EASY_VQA.write_header(draft.output, {"source": "https://pypi.org/project/easy-vqa/"})
