"""What both clients share about the connection: its options, and gRPC's errors as ours."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from vqaprobe_core.errors import LimitError, NotFoundError, UnavailableError, VqaProbeError

OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.max_reconnect_backoff_ms", 2000)]
_ERRORS = {grpc.StatusCode[kind.status].value[0]: kind for kind in (NotFoundError, LimitError, UnavailableError)}


def error_of(code: int, message: str) -> VqaProbeError:
    return _ERRORS.get(code, VqaProbeError)(message)


@contextmanager
def translating_errors(address: str) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        code, message = error.code(), (error.details() or "").partition("\n")[0]
        if code.name not in (VqaProbeError.status, NotFoundError.status, LimitError.status):
            message = f"server {address}: {code.name}: {message}"
        raise error_of(code.value[0], message) from None
