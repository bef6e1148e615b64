"""Memory and results that outlive a tile."""

import numpy as np

from vqaprobe_server.recent import ByImage, Recent
from vqaprobe_server.scratch import Scratch


def test_the_least_recently_used_entry_leaves_when_the_budget_is_spent():
    recent = Recent(250_000)
    for key in "aab":
        recent.put(key, key.upper(), 100_000)
    assert recent.get("a") == "A"
    recent.put("c", "C", 100_000)
    assert [recent.get(key) for key in "abc"] == ["A", None, "C"]


def test_an_image_is_known_in_any_view_of_its_memory_for_as_long_as_that_lives():
    cache, made = ByImage(1 << 20), []

    def doubled(images):
        made.append(len(images))
        return [2 * image for image in images]

    memory = bytearray(np.arange(8, dtype=np.float32))
    store = np.frombuffer(memory, np.float32).reshape(4, 2)
    cache.of([store[:2], store[2:], store[:2]], doubled)
    assert [each[0, 0] for each in cache.of([store[2:], store[1:3], store[:2]], doubled)] == [8, 4, 0]
    cache.of([store[:2]], doubled, "another model")
    assert made == [2, 1, 1]
    sent = np.frombuffer(bytes(8), np.float32).reshape(1, 2)
    for _ in range(2):
        cache.of([sent], doubled)
    assert made[3:] == [1, 1]
    del store
    memory[:4] = np.float32(50).tobytes()  # as when the next request's features get the same address
    assert cache.of([np.frombuffer(memory, np.float32).reshape(4, 2)[:2]], doubled)[0][0, 0] == 100


def test_scratch_memory_is_lent_again_only_when_no_view_of_it_is_left():
    scratch = Scratch()
    view = scratch.empty(2000, 1000)[:5]
    address, other = view.ctypes.data, scratch.empty(2000, 1000)
    assert other.ctypes.data != address
    view[:] = 7
    del view
    again = scratch.empty(1990, 1000)
    assert again.ctypes.data == address and again[4, 999] == 7
