"""Free text as tokens: its words, or character n-grams in the scripts that do not put spaces between words."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphmill.runtime.arrays import Array

# Korean has spaces, but joins its nouns and their endings. The last two signs are Japanese, and in no script.
_CJK = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}ー〆"
_UNSPACED_ALPHABETS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_NGRAM_SIZES = {_CJK: (1, 2), _UNSPACED_ALPHABETS: (2, 3)}
_BETWEEN_WORDS = r"[^\p{L}\p{M}\p{N}]+"


def text_tokens(cells: pa.Array) -> tuple[pa.Array, Array]:
    """Every cell's tokens end to end, and the cell of each. Letter case and Unicode form make no difference."""
    folded = pa.array([unicodedata.normalize("NFKC", cell or "").casefold() for cell in cells.to_pylist()], pa.string())
    for script in _NGRAM_SIZES:
        folded = pc.replace_substring_regex(folded, f"[{script}]+", r" \0 ")
    lists = pc.split_pattern_regex(folded, _BETWEEN_WORDS)
    words, parents = lists.flatten(), pc.list_parent_indices(lists).to_numpy()

    is_whole = pc.not_equal(words, "").to_numpy(zero_copy_only=False, writable=True)
    tokens, owners = [], []
    for script, sizes in _NGRAM_SIZES.items():
        is_run = pc.match_substring_regex(words, f"^[{script}]").to_numpy(zero_copy_only=False)
        ngrams = [_ngrams(run, sizes) for run in words.filter(is_run).to_pylist()]
        tokens.append(pa.array(ngrams, pa.list_(pa.string())).flatten())
        owners.append(parents[is_run].repeat([len(each) for each in ngrams]))
        is_whole &= ~is_run
    cell_of = np.concatenate([parents[is_whole], *owners])
    order = np.argsort(cell_of, kind="stable")
    return pa.concat_arrays([words.filter(is_whole), *tokens]).take(order), cell_of[order]


def _ngrams(run: str, sizes: tuple[int, ...]) -> list[str]:
    return [run[start : start + size] for size in sizes for start in range(len(run) - size + 1)] or [run]
