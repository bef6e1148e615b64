"""What one request may hold, and what may wait. `Info` advertises these."""

from dataclasses import dataclass

from vqaprobe_core.errors import LimitError
from vqaprobe_core.operating_settings import OperatingSettings
from vqaprobe_core.settings import MAX_PIXELS


@dataclass(frozen=True)
class Limits:
    message_bytes: int = 128 << 20
    items: int = 4096
    images: int = 1024
    variants: int = 200_000
    question_characters: int = 1000
    image_pixels: int = MAX_PIXELS
    regions: int = 1024
    answers: int = 20
    calls: int = 256
    queued_pairs: int = OperatingSettings.queued_pairs
    queued_bytes: int = 1 << 30
    queue_seconds: float = OperatingSettings.queue_seconds

    def require(self, limit: str, amount: int, subject: str = "the request") -> None:
        if amount > getattr(self, limit):
            what = limit.replace("_", " ")
            raise LimitError(f"{subject} has {amount:,} {what}, and the limit is {getattr(self, limit):,}")


LIMITS = Limits()
