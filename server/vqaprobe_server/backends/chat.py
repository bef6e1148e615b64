"""Asking an OpenAI-compatible chat endpoint, greedily and a bounded number of requests at a time."""

import base64
import itertools
import os
import random
import re
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec
import numpy as np
import urllib3

from vqaprobe_core.addresses import is_loopback
from vqaprobe_core.arrays import Tensors
from vqaprobe_core.bundle import Bundle
from vqaprobe_core.chat import KEY_VARIABLE, ChatEndpoint, Refusal
from vqaprobe_core.errors import UnavailableError, VqaProbeError, first_line
from vqaprobe_core.graphs import ANSWERS

_TRIES, _FIRST_PAUSE, _LONGEST_PAUSE = 6, 0.25, 600
_TIMEOUT = urllib3.Timeout(connect=10, read=300)
_PASSING = (408, 409, 429, 500, 502, 503, 504)
_OF_ONE_REQUEST = (400, 413, 422)
_REFUSALS_AT_FIRST = 200  # so many without one answer mean that every request is wrong
_REPLY_BYTES = 1 << 20


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]


class ChatBackend:
    """For one model."""

    name = "chat endpoint"
    local = False
    queues = True  # so that the next tile's requests wait in the pool, which then never runs dry

    def __init__(self, endpoint: ChatEndpoint) -> None:
        self._endpoint, self._key = endpoint, _key_for(endpoint)
        self._url = endpoint.url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._http = urllib3.PoolManager(headers=headers, maxsize=endpoint.concurrency, retries=False, timeout=_TIMEOUT)
        self._pool = ThreadPoolExecutor(endpoint.concurrency, "chat")
        self._has_answered, self._refusals = False, itertools.count(1)

    def load(self, bundle: Bundle) -> str:
        return "endpoint"

    def feeder(self, bundle: Bundle, graph: str) -> None:
        return None

    def serves(self, bundle: Bundle) -> bool:
        return True  # an endpoint that is down fails its own calls, and leaves the other models ready

    def keep_only(self, bundles: Sequence[Bundle]) -> None:
        pass

    def run(
        self, bundle: Bundle, graph: str, inputs: Tensors, outputs: Sequence[str], abandoned: Future[None]
    ) -> Tensors:
        """Image by image, and by prompt within one, so that neighbours share their prefix in the engine's cache."""
        pairs, stop = list(zip(inputs["photos"], inputs["prompts"], strict=True)), threading.Event()
        abandoned.add_done_callback(lambda _: stop.set())
        urls = {photo: "data:image/jpeg;base64," + base64.b64encode(photo).decode() for photo, _ in dict(pairs).items()}
        places = {photo: place for place, photo in enumerate(urls)}
        ordered = sorted(set(pairs), key=lambda pair: (places[pair[0]], pair[1]))
        asked = {pair: self._pool.submit(self._reply, urls[pair[0]], pair[1], stop) for pair in ordered}
        try:
            replies = {pair: reply.result() for pair, reply in asked.items()}
        finally:
            stop.set()
        return {ANSWERS: np.array([replies[pair] for pair in pairs], object)}

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._http.clear()

    def _reply(self, image_url: str, prompt: str, stop: threading.Event) -> str:
        content = [{"type": "image_url", "image_url": {"url": image_url}}, {"type": "text", "text": prompt}]
        request = {
            "model": self._endpoint.model,
            "messages": [{"role": "user", "content": content}],
            "temperature": 0,
            "max_tokens": self._endpoint.max_tokens,
        }
        pause, fault = 0.0, ""
        for attempt in range(_TRIES):
            if stop.wait(pause):
                raise CancelledError
            pause = _FIRST_PAUSE * 2**attempt * random.uniform(0.5, 1)
            try:
                response = self._http.request("POST", self._url, json=request, preload_content=False)
                body = response.read(_REPLY_BYTES)
                response.release_conn()
            except urllib3.exceptions.HTTPError as error:
                fault = first_line(error.__cause__ or error)
                continue
            if response.status == 200:
                return self._text(body)
            fault = f"HTTP {response.status}: {self._quoted(response.status, body)}"
            if response.status not in _PASSING:
                refusal = Refusal(f"the endpoint {self._endpoint.url} refused the request: {fault}")
                if response.status in _OF_ONE_REQUEST and (
                    self._has_answered or next(self._refusals) < _REFUSALS_AT_FIRST
                ):
                    return refusal
                raise VqaProbeError(refusal)
            with suppress(urllib3.exceptions.InvalidHeader):
                pause = max(pause, urllib3.Retry().get_retry_after(response) or 0)
            if pause > _LONGEST_PAUSE:
                raise VqaProbeError(f"the endpoint {self._endpoint.url} asks for a pause of {pause:.0f} s: {fault}")
        raise UnavailableError(f"the endpoint {self._endpoint.url} failed {_TRIES} times: {fault}")

    def _text(self, body: bytes) -> str:
        try:
            choice = msgspec.json.decode(body, type=_Completion).choices[0]
        except (msgspec.DecodeError, IndexError):
            raise VqaProbeError(
                f"the endpoint {self._endpoint.url} gave no chat completion: {self._quoted(200, body)}"
            ) from None
        if choice.finish_reason == "content_filter" or choice.message.refusal:
            return Refusal(f"the endpoint {self._endpoint.url} declined to answer")
        text = (choice.message.content or "").rpartition("</think>")[2].partition("<think>")[0].strip()
        if not text and choice.finish_reason == "length":
            raise VqaProbeError("the model used up its tokens before it answered: export it with a higher --max-tokens")
        self._has_answered = True
        return text

    def _quoted(self, status: int, body: bytes) -> str:
        if status in (401, 403):  # such replies quote the key, or part of it
            return f"it {'does not accept the' if self._key else 'needs a'} key in {KEY_VARIABLE}"
        text = " ".join(body.decode(errors="replace").replace("\\/", "/").split())
        return (text.replace(self._key, "…") if self._key else text)[:300]


def _key_for(endpoint: ChatEndpoint) -> str:
    key, address = os.environ.get(KEY_VARIABLE, "").strip(), urlsplit(endpoint.url)
    if not re.fullmatch(r"[!-~]*", key):
        raise VqaProbeError(f"{KEY_VARIABLE} has a character other than ASCII letters, digits and signs")
    if key and address.scheme == "http" and not endpoint.plaintext and not is_loopback(address.hostname or ""):
        raise VqaProbeError(f"{KEY_VARIABLE} would go to {endpoint.url} unencrypted: use https, or export --plaintext")
    return key
