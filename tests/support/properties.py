"""Holds the settings and strategies that property tests share."""

from hypothesis import settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


def mangled(text):
    pieces = st.sampled_from([*"[]{}=,.'\"#\n\t\\:-*&!", "", "true", "[]", "{}", "0", "\0", "\ufeff", "é", "# ///\n"])
    cuts = st.lists(st.tuples(st.integers(0, len(text)), st.integers(0, 12), pieces), min_size=1, max_size=3)

    def apply(cuts, text=text):
        for start, length, piece in cuts:
            text = text[:start] + piece + text[start + length :]
        return text

    return cuts.map(apply)
