"""The architectures that `train` knows, by name."""

from vqaprobe_core.errors import VqaProbeError
from vqaprobe_models.architectures.base import Architecture
from vqaprobe_models.architectures.updn import UpDn

_ARCHITECTURES: dict[str, type[Architecture]] = {"updn": UpDn}


def architecture_named(name: str) -> type[Architecture]:
    if name not in _ARCHITECTURES:
        raise VqaProbeError(f"unknown architecture {name!r}: choose from {', '.join(_ARCHITECTURES)}")
    return _ARCHITECTURES[name]
