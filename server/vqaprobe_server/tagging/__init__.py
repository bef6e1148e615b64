"""Part-of-speech tagging for the pos-drop probe."""

from vqaprobe_server.tagging.classes import WORD_CLASSES, Tagger, Word
from vqaprobe_server.tagging.lexicon import read_corrections, read_textblob_lexicon
from vqaprobe_server.tagging.lexicon_tagger import LexiconTagger
from vqaprobe_server.tagging.spacy_tagger import SpacyTagger

__all__ = ["WORD_CLASSES", "Tagger", "Word", "load_tagger"]


def load_tagger(name: str = "lexicon") -> Tagger:
    """The built-in tagger, or the installed spaCy pipeline of that name."""
    if name == "lexicon":
        return LexiconTagger(read_textblob_lexicon() | read_corrections())
    return SpacyTagger(name)
