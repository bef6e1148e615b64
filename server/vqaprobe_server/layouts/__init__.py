"""How a kind of model takes a tile and gives answers, by the manifest's `tile_layout`."""

from collections.abc import Callable

from vqaprobe_core.bundle import Bundle
from vqaprobe_server.layouts.base import Layout
from vqaprobe_server.layouts.chat import ChatLayout
from vqaprobe_server.layouts.tokens import TokenLayout
from vqaprobe_server.layouts.trie import TrieLayout

# Each is made from a bundle and the device that it runs on.
LAYOUTS: dict[str, Callable[[Bundle, str], Layout]] = {"trie": TrieLayout, "tokens": TokenLayout, "chat": ChatLayout}
