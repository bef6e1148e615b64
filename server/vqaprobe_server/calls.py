"""The work behind Probe and Sensitivity: check the items, start a job, and write the reply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import grpc
import numpy as np

from vqaprobe_core.arrays import Floats
from vqaprobe_core.errors import LimitError, VqaProbeError
from vqaprobe_core.graphs import ANSWERS, JOINT, SCORES, SENSITIVITIES
from vqaprobe_core.settings import MAX_NEIGHBOURS, NEIGHBOURS
from vqaprobe_core.store import Regions
from vqaprobe_proto import probe_pb2 as wire
from vqaprobe_server import probes
from vqaprobe_server.callers import Caller
from vqaprobe_server.expansion import Asked
from vqaprobe_server.images import ImageResolver
from vqaprobe_server.limits import LIMITS
from vqaprobe_server.metrics import Metrics
from vqaprobe_server.neighbours import neighbours_message
from vqaprobe_server.planner import Job
from vqaprobe_server.served_model import ServedModel
from vqaprobe_server.workers import Workers

Reply = TypeVar("Reply")

_NO_IMAGE: Floats = np.zeros((0, 0), np.float32)


@dataclass(frozen=True)
class Started(Generic[Reply]):
    job: Job
    reply: Callable[[], Reply]  # once the job is done


@dataclass(frozen=True)
class _Checked:
    items: list[int]  # those without an error
    errors: list[wire.ItemError]
    regions: dict[int, Regions]
    features: list[Floats]  # by the request's image index


class Calls:
    def __init__(self, images: ImageResolver, workers: Workers, metrics: Metrics) -> None:
        self._images, self._workers, self._metrics = images, workers, metrics

    def start_probe(
        self, model: ServedModel, request: wire.ProbeRequest, caller: Caller
    ) -> Started[wire.ProbeResponse]:
        if "sensitivity" in request.probes:
            raise VqaProbeError("the probe 'sensitivity' has a call of its own, Sensitivity")
        for name in request.probes:
            model.require_probe(name)
        if request.neighbours > MAX_NEIGHBOURS:
            raise LimitError(
                f"the request asks for {request.neighbours:,} neighbours, and the limit is {MAX_NEIGHBOURS}"
            )
        crossing = "cross-image" in request.probes
        questions = [item.question for item in request.items]
        crossings = sum(len(item.other_images) for item in request.items) if crossing else 0
        allowed = [question for question in questions if len(question) <= LIMITS.question_characters]
        LIMITS.require("variants", crossings + probes.fewest_variants(allowed, request.probes))
        needs = [[item.image, *item.other_images] if crossing else [item.image] for item in request.items]
        relevant = [item.relevant_regions for item in request.items] if "grounding" in request.probes else []
        checked = self._check(model, caller, request.images, questions, needs, {}, relevant)
        top_k = model.answers_given(request.top_k)
        with self._metrics.stage_seconds.labels(model.name, "expand").time():
            kept = checked.items
            images = np.array([needs[item][0] for item in kept], np.int64)
            asked = Asked(
                list(request.probes),
                kept,
                [questions[item] for item in kept],
                images,
                [needs[item][1:] for item in kept],
                [list(relevant[item]) for item in kept] if relevant else [],
                [len(checked.features[image]) for image in images.tolist()],
            )
            expansion = self._workers.expand(asked, model.layout)
            job = model.start_answers(checked.features, expansion, top_k, "novelty" in request.probes, caller)

        def neighbours() -> wire.Neighbours | None:
            if JOINT not in job.outputs or not model.index:
                return None
            joint = job.outputs[JOINT][job.sparse[JOINT].searchsorted(expansion.full_pairs)]
            with self._metrics.stage_seconds.labels(model.name, "neighbours").time():
                return neighbours_message(model.index, joint, request.neighbours or NEIGHBOURS)

        def reply() -> wire.ProbeResponse:
            given, answer = np.unique(job.outputs[ANSWERS], return_inverse=True)
            self._metrics.variants.labels(model.name).inc(len(expansion.row_pair))
            response = wire.ProbeResponse(
                model_hash=model.manifest.hash,
                errors=checked.errors,
                top_k=top_k,
                answer=answer[expansion.row_pair].ravel().tolist(),
                score=job.outputs[SCORES][expansion.row_pair].ravel().tolist(),
                answers=model.layout.spelled(given),
                neighbours=neighbours(),
                workers=self._workers.count,
            )
            response.MergeFromString(expansion.unanswered)
            if faults := model.layout.faults(job.outputs[ANSWERS]):
                _fail_items(response, [faults.get(pair) for pair in expansion.row_pair.tolist()])
            return response

        return Started(job, reply)

    def start_sensitivity(
        self, model: ServedModel, request: wire.SensitivityRequest, caller: Caller
    ) -> Started[wire.SensitivityResponse]:
        model.require_probe("sensitivity")
        if request.times_input and "gradient-times-input" not in model.manifest.capabilities:
            raise VqaProbeError(f"gradient × input is zero for {model.name!r}, which scales its regions to unit length")
        if request.on_logits and not model.layout.has_logits:
            raise VqaProbeError(
                f"{model.name!r} has no logit for an answer: its sensitivities are of log-probabilities"
            )
        best = [-1 - rank for rank in range(model.answers_given(request.top_k))]
        wanted: dict[int, list[Any]] = {}
        faults: dict[int, VqaProbeError] = {}
        for position, item in enumerate(request.items):
            try:
                LIMITS.require("answers", len(item.answers), "the item")
                wanted[position] = [model.layout.target(answer) for answer in item.answers] or best
            except VqaProbeError as error:
                faults[position] = error
        questions, images = [item.question for item in request.items], [item.image for item in request.items]
        checked = self._check(model, caller, request.images, questions, [[image] for image in images], faults)
        kept = checked.items
        widest = max((len(wanted[item]) for item in kept), default=0)
        targets: np.ndarray = np.zeros((len(kept), widest), model.layout.answer_type)
        for row, position in zip(targets, kept, strict=True):
            row[: len(wanted[position])] = wanted[position]
        image = np.array([images[item] for item in kept], np.int64)
        job, item_pair = model.start_sensitivities(
            checked.features,
            [questions[item] for item in kept],
            image,
            targets,
            request.on_logits,
            request.times_input,
            caller,
        )

        def result(item: int, pair: int) -> wire.ItemSensitivity:
            count, regions = len(wanted[item]), checked.regions[images[item]]
            return wire.ItemSensitivity(
                item=item,
                answers=model.layout.spelled(job.outputs[ANSWERS][pair, :count]),
                scores=job.outputs[SCORES][pair, :count].tolist(),
                sensitivities=job.outputs[SENSITIVITIES][pair, :count, : len(regions.features)].ravel().tolist(),
                boxes=[] if regions.boxes is None else regions.boxes.ravel().tolist(),
            )

        return Started(
            job,
            lambda: wire.SensitivityResponse(
                model_hash=model.manifest.hash, errors=checked.errors, results=map(result, kept, item_pair.tolist())
            ),
        )

    def _check(
        self,
        model: ServedModel,
        caller: Caller,
        images: Sequence[wire.Image],
        questions: Sequence[str],
        needs: Sequence[Sequence[int]],
        faults: dict[int, VqaProbeError],
        relevant_regions: Sequence[Sequence[int]] = (),
    ) -> _Checked:
        """`needs` holds each item's image indices, and `faults` what is already known to be wrong."""
        for item, (question, needed) in enumerate(zip(questions, needs, strict=True)):
            try:
                LIMITS.require("question_characters", len(question), "the item")
                if not question.strip():
                    raise VqaProbeError("the question is blank")
                if max(needed) >= len(images):
                    raise VqaProbeError(f"the item asks for image {max(needed)}, but the request has {len(images)}")
            except VqaProbeError as error:
                faults[item] = error
        wanted = {image for item, needed in enumerate(needs) if item not in faults for image in needed}
        with self._metrics.stage_seconds.labels(model.name, "images").time():
            resolved = self._images.resolve(model, images, sorted(wanted), caller)
        regions = {index: image for index, image in resolved.items() if isinstance(image, Regions)}
        if len(regions) < len(resolved):
            for item, needed in enumerate(needs):
                for image in map(resolved.get, needed):
                    if isinstance(image, VqaProbeError):
                        faults.setdefault(item, image)
        for item, named in enumerate(relevant_regions):
            if item not in faults and max(named, default=0) >= (count := len(regions[needs[item][0]].features)):
                faults[item] = VqaProbeError(f"the item names region {max(named)}, but its image has {count}")
        self._metrics.items.labels(model.name, "accepted").inc(len(questions) - len(faults))
        self._metrics.items.labels(model.name, "refused").inc(len(faults))
        return _Checked(
            [item for item in range(len(questions)) if item not in faults],
            _item_errors(faults),
            regions,
            [regions[index].features if index in regions else _NO_IMAGE for index in range(len(images))],
        )


def _fail_items(response: wire.ProbeResponse, row_faults: Sequence[str | None]) -> None:
    """An item with a fault in any row gets an error in place of its rows."""
    failed = {item: VqaProbeError(fault) for item, fault in zip(response.item, row_faults, strict=True) if fault}
    response.errors.extend(_item_errors(failed))
    kept = ~np.isin(response.item, list(failed))
    columns: tuple[Any, ...] = response.item, response.image, response.label, response.text
    for column in (*columns, response.answer, response.score):
        column[:] = np.reshape(column, (len(kept), -1))[kept].ravel().tolist()


def _item_errors(faults: dict[int, VqaProbeError]) -> list[wire.ItemError]:
    return [
        wire.ItemError(item=item, code=grpc.StatusCode[error.status].value[0], message=str(error))
        for item, error in sorted(faults.items())
    ]
