from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vqaprobe_core.packed_texts import packed
from vqaprobe_core.tiles import Slot, Tile, answer_inputs, block_inputs
from vqaprobe_core.tokenizer import split_words
from vqaprobe_core.trie import trie_inputs

TEXTS = st.lists(st.none() | st.lists(st.integers(0, 3), max_size=6).map(tuple), min_size=1, max_size=20)


def states_of(trie):
    """Each state's tokens, by walking the trie as a graph does."""
    level, states = [()], [()]
    for (first, first_parent), (last, last_parent) in zip(trie["depth_starts"], trie["depth_starts"][1:], strict=False):
        parents = [level[i] for i in trie["parents"][first_parent:last_parent]]
        level = [(*parents[trie["node_parent"][n]], trie["words"][trie["node_word"][n]]) for n in range(first, last)]
        states += level
    return [*states, None]


@given(TEXTS)
def test_the_trie_spells_every_text_and_holds_each_prefix_once(texts):
    trie = trie_inputs(texts)
    states = states_of(trie)
    assert [states[row] for row in trie["text_state"]] == texts
    assert all(array.size for array in trie.values())
    distinct_prefixes = {text[:n] for text in texts if text for n in range(1, len(text) + 1)}
    assert len(trie["node_word"]) == max(1, len(distinct_prefixes))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=1, max_size=80))
def test_every_pair_has_its_own_cell_on_its_own_image(pairs):
    regions = np.array([1, 5, 3, 2])
    slot, text = np.array(pairs).T
    blocks = block_inputs(Tile([np.ones((n, 2), np.float32) for n in regions], [()] * 10, slot, text))
    block = blocks["pair_cell"] // blocks["block_text"].shape[1]
    assert len(set(blocks["pair_cell"])) == len(pairs)
    assert (blocks["block_text"].ravel()[blocks["pair_cell"]] == text).all()
    assert (blocks["block_image"][block] == slot).all()
    assert (blocks["block_mask"][block].sum(axis=1) == regions[slot]).all()
    assert (blocks["features"].sum(axis=(1, 2)) == 2 * regions).all()


def test_one_busy_image_does_not_widen_every_block():
    slot = np.concatenate([np.zeros(1000, np.int64), np.arange(1, 61)])
    blocks = block_inputs(Tile([np.ones((36, 2), np.float32)] * 61, [()], slot, np.zeros_like(slot)))
    assert blocks["block_text"].size < 3 * len(slot)


@given(st.text("aé7_İ²'’?,- \t\x1c\u00a0") | st.text())
def test_plain_questions_are_split_as_any_other(text):
    assert split_words(text) == split_words(text + " ,")


@given(TEXTS, st.data())
def test_packed_texts_give_back_what_is_taken(texts, data):
    indices = data.draw(st.lists(st.integers(0, len(texts) - 1)))
    assert list(packed(texts).take(np.array(indices, np.int64))) == [texts[index] for index in indices]


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 9)), min_size=1, max_size=80), st.integers(1, 60))
def test_each_strip_holds_all_that_its_pairs_need(pairs, strip_rows):
    images = [np.full((regions, 1), regions, np.float32) for regions in (1, 5, 3, 2)]
    slots = [Slot(n % 4, np.arange(len(images[n % 4])) >= n // 4) for n in range(8)]
    inputs = answer_inputs(Tile(images, [(word,) for word in range(10)], *np.array(pairs).T, slots), 1, strip_rows)
    states, found = states_of(inputs), []
    for start, end in pairwise(inputs["strip_starts"]):
        for cell in inputs["pair_cell"][start[3] : end[3]]:
            block, text = cell // inputs["block_text"].shape[1], inputs["block_text"].flat[cell]
            image = inputs["block_image"][block]
            assert all(start[:3] <= (image, text, block)) and all(end[:3] > (image, text, block))
            found.append(
                (inputs["features"][image, 0, 0], inputs["block_mask"][block].sum(), states[inputs["text_state"][text]])
            )
    assert found == [(len(images[slot % 4]), slots[slot].visible.sum(), (text,)) for slot, text in pairs]
