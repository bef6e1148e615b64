"""An audit from start to finish."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from vqaprobe.analyses import partial, pos_drop
from vqaprobe.analyses.battery import Battery, mean_accuracy
from vqaprobe.analyses.cross_image import MIN_IMAGES
from vqaprobe.analyses.sensitivity import Concentration
from vqaprobe.auditing.across_images import probe_across_images
from vqaprobe.auditing.answers_file import AnswersFile
from vqaprobe.auditing.asking import Asker
from vqaprobe.client import Client
from vqaprobe.image_source import ImageSource, model_named
from vqaprobe.report.page import render_page
from vqaprobe_core.datasets import Question
from vqaprobe_core.errors import VqaProbeError
from vqaprobe_core.folders import FolderKind, drafting, write_json
from vqaprobe_core.image_ids import PhotoFolder
from vqaprobe_core.scoring import percent_by_type, require_scorer
from vqaprobe_core.settings import PROBE_NAMES, require_probe
from vqaprobe_core.store import ImageStore
from vqaprobe_proto import probe_pb2 as wire

AUDIT = FolderKind("audit folder", "report.json", "vqaprobe.audit", version=1)
_TEXT_ANALYSES = {"partial": partial.analyse, "pos-drop": pos_drop.analyse}


def audit(
    client: Client,
    model: str,
    questions: Sequence[Question],
    output: Path | str,
    images: ImageStore | PhotoFolder | None = None,
    *,
    probes: Sequence[str] | None = None,
    scorer: str = "normalised",
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes the audit folder and returns what its report.json holds.

    Without `images`, the server looks the image ids up. Questions that fail are listed under `failures`.
    """
    require_scorer(scorer)
    if not questions:
        raise VqaProbeError("there are no questions to audit")
    info = client.info()
    served = model_named(info, model)
    source, left_out = ImageSource(images, served), _left_out(probes, served)
    text_probes = [name for name in _TEXT_ANALYSES if name not in left_out]
    concentration = None if "sensitivity" in left_out else Concentration()
    questions = sorted(questions, key=Question.sort_key)  # an image's questions then share a tile

    with drafting(Path(output), AUDIT, overwrite) as draft:
        with closing(AnswersFile(draft.output / "answers.parquet", questions)) as answers_file:
            asker = Asker(client, served, source, answers_file)
            battery = asker.battery(questions, text_probes, scorer, concentration)
            findings = {name: _TEXT_ANALYSES[name](battery) for name in text_probes}
            if "cross-image" not in left_out:
                if across := probe_across_images(asker, battery, seed):
                    findings["cross-image"] = across
                else:
                    left_out["cross-image"] = f"it needs more than {MIN_IMAGES} images"
            if concentration:
                findings["sensitivity"] = concentration.analyse()
        report = {
            "model": {"name": served.name, "hash": served.hash, "architecture": served.architecture},
            "version": info.version,
            "backend": info.backend,
            "device": served.device,
            "tagger": info.tagger,
            "scorer": scorer,
            "seed": seed,
            **_overview(battery),
            **findings,
            "left_out": left_out,
            "failures": [{"question_id": q.id, "image_id": q.image_id, "error": why} for q, why in asker.failures],
        }
        write_json(draft.output / "results.json", _submission(battery), indent=-1)
        (draft.output / "report.html").write_text(render_page(report), encoding="utf-8")
        AUDIT.write_header(draft.output, report)
    return report


def _left_out(wanted: Sequence[str] | None, model: wire.ModelInfo) -> dict[str, str]:
    for name in map(require_probe, wanted or ()):
        if name not in model.probes:
            raise VqaProbeError(f"the server cannot run the probe {name!r} on model {model.name!r}")
    if wanted is not None:
        return {name: "it was not asked for" for name in PROBE_NAMES if name not in wanted}
    return {name: "the server cannot run it on this model" for name in PROBE_NAMES if name not in model.probes}


def _overview(battery: Battery) -> dict[str, Any]:
    accuracy = battery.accuracy[:, 0]
    scored = np.flatnonzero(~np.isnan(accuracy))
    return {
        "questions": len(battery.questions),
        "images": len({str(question.image_id) for question in battery.questions}),
        "scored_questions": len(scored),
        "accuracy": mean_accuracy(accuracy),
        "accuracy_by_type": percent_by_type(accuracy[scored], [battery.questions[i].answer_type for i in scored]),
    }


def _submission(battery: Battery) -> list[dict[str, Any]]:
    answers = zip(battery.questions, battery.answer[:, 0].tolist(), strict=True)
    return [{"question_id": question.id, "answer": battery.answers[answer]} for question, answer in answers]
