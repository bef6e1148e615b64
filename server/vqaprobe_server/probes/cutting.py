"""Variants keep a question's closing punctuation, so that only words differ."""

_CLOSING = "?!.…？！。؟ \t\r\n\u00a0\u202f\u3000"
_LOOSE_ENDS = _CLOSING + ",;:"


def split_closing(question: str) -> tuple[str, str]:
    body = question.rstrip(_CLOSING)
    return body, question[len(body) :]


def closed(body: str, closing: str) -> str:
    """A cut can leave a comma or a full stop where the closing punctuation goes."""
    return body.rstrip(_LOOSE_ENDS) + closing
