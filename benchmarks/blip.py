"""Times BLIP's battery on photographs, beside transformers, and compares every answer with transformers' own."""

import argparse
import io
import itertools
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import torch
import transformers
from PIL import Image
from torch import Tensor

from benchmarks.interfaces import PROBES
from benchmarks.processes import running_backends
from benchmarks.timing import Contender, best_batch_size, hardware, race
from benchmarks.workload import sampled_questions
from vqaprobe import Client, Item
from vqaprobe_core.image_ids import PhotoFolder
from vqaprobe_models.blip.exporting import export_blip

Variant = tuple[bytes, str]  # the photograph's file, and the text


class Transformers:
    """The loops that a researcher would write."""

    def __init__(self, source: str | Path, device: str = "cpu") -> None:
        self._model = transformers.AutoModelForVisualQuestionAnswering.from_pretrained(source).to(device)
        self._processor, self._device = transformers.AutoProcessor.from_pretrained(source), device

    def pixels(self, photo: bytes) -> Tensor:
        pixels: Tensor = self._processor(Image.open(io.BytesIO(photo)), return_tensors="pt").pixel_values
        return pixels.to(self._device)

    def naive(self, variants: Sequence[Variant]) -> list[str]:
        """One `generate` call each."""
        pixels = {photo: self.pixels(photo) for photo in dict(variants)}
        written = (self._model.generate(self._tokens([text]), pixels[photo]) for photo, text in variants)
        return [self._texts(tokens)[0] for tokens in written]

    @torch.inference_mode()
    def careful(self, variants: Sequence[Variant], batch_size: int) -> list[str]:
        """The steps of `generate`, without duplicates, with each image encoded once, and in batches of one length."""
        model, config = self._model, self._model.config.text_config
        seen = {photo: model.vision_model(self.pixels(photo))[0] for photo in dict(variants)}
        by_length, answers = defaultdict(list), dict[Variant, str]()
        for variant in dict.fromkeys(variants):
            by_length[self._tokens([variant[1]]).shape[1]].append(variant)
        for alike in by_length.values():
            for batch in (alike[start : start + batch_size] for start in range(0, len(alike), batch_size)):
                photos, texts = zip(*batch, strict=True)
                images = torch.cat([seen[photo] for photo in photos])
                written = model.text_decoder.generate(
                    input_ids=torch.full((len(batch), 1), config.bos_token_id, device=self._device),
                    eos_token_id=config.sep_token_id,
                    pad_token_id=config.pad_token_id,
                    encoder_hidden_states=model.text_encoder(self._tokens(texts), encoder_hidden_states=images)[0],
                )
                answers.update(zip(batch, self._texts(written), strict=True))
        return [answers[variant] for variant in variants]

    def _tokens(self, texts: Sequence[str]) -> Tensor:
        return torch.tensor(self._processor.tokenizer(list(texts)).input_ids, device=self._device)

    def _texts(self, written: Tensor) -> list[str]:
        return list(self._processor.batch_decode(written, skip_special_tokens=True))


_runs = itertools.count(1)


def _probed(client: Client, asked: Sequence[Variant]) -> list[str]:
    tail = bytes(next(_runs))  # decoders ignore it, and the server finds no photograph in its cache
    results = client.probe_many("model", [Item(text, photo + tail) for photo, text in asked], PROBES)
    return [variant.answer for result in results for variant in result.variants[1:]]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--questions", type=Path, required=True, help="a VQA questions file or table")
    parser.add_argument("--photos", type=Path, required=True, help="the folder of their photographs")
    parser.add_argument("--model", default="Salesforce/blip-vqa-base", help="on the hub, or a folder")
    parser.add_argument("--sample", type=int, default=54, help="questions for vqaprobe, and for the comparison")
    parser.add_argument("--careful-sample", type=int, default=24, help="of those, for the careful loop")
    parser.add_argument("--naive-sample", type=int, default=1, help="of those, for the naive loop")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each")
    parser.add_argument("--seed", type=int, default=0, help="picks the sample")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--triton", action="store_true", help="also time the tests' Triton, which is CPU only")
    return parser.parse_args()


def main() -> int:
    arguments = _arguments()
    photos = PhotoFolder(arguments.photos)
    asked = [
        (photos.file(photos.index.position(str(question.image_id))).read_bytes(), question.text)
        for question in sampled_questions(arguments.questions, arguments.sample, arguments.seed)
    ]
    with ExitStack() as stack:
        bundle = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "model"
        export_blip(arguments.model, bundle, None, False, print)
        clients = stack.enter_context(running_backends(bundle, [], arguments.device, arguments.triton))
        # This pass warms each server up, and yields the variants for the baselines.
        items = [Item(text, photo) for photo, text in asked]
        warm, *_ = [list(client.probe_many("model", items, PROBES)) for client in clients.values()]
        variants = [(p, row.text) for (p, _), result in zip(asked, warm, strict=True) for row in result.variants[1:]]
        each, loops = len(variants) // len(asked), Transformers(arguments.model, arguments.device)
        for_naive, for_careful = (variants[: each * n] for n in (arguments.naive_sample, arguments.careful_sample))
        size = best_batch_size(partial(loops.careful, for_careful[: len(for_careful) // 3]), (4, 16, 64))
        baselines = [
            Contender("naive", arguments.naive_sample, partial(loops.naive, for_naive)),
            Contender(
                f"careful, batches of {size}", arguments.careful_sample, partial(loops.careful, for_careful, size)
            ),
        ]
        products = [Contender(f"vqaprobe, {n}", len(asked), partial(_probed, c, asked)) for n, c in clients.items()]
        race(baselines, products, arguments.runs)

    print(f"\n{hardware(arguments.device)}; {len(dict(asked))} images, {len(set(variants)):,} distinct variants")
    print(f"{len(set(products[0].result))} distinct answers")
    references = {each.name: each.result for each in baselines} | {"one at a time": loops.careful(variants, 1)}
    wrong = 0
    for product, (name, answers) in itertools.product(products, references.items()):
        wrong += (differing := sum(ours != theirs for ours, theirs in zip(product.result, answers, strict=False)))
        print(f"{product.name} against {name}: {differing} of {len(answers):,} answers differ")
    return 1 if wrong else 0


if __name__ == "__main__":
    raise SystemExit(main())
