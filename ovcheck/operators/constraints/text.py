"""The operators on strings."""

from itertools import pairwise

from ovcheck.numerics import dtypes
from ovcheck.operators.constraints.check import Check, Shapes
from ovcheck.operators.constraints.ml import count, only_given_list, required, sized, typed_list


def string_normalizer(c: Check) -> Shapes:
    shape = c.rank(0, 1, 2, "as [strings] or [1, strings]")
    if len(shape) == 2:
        c.shaped(0, [1, None])
    return []


def string_split(c: Check) -> Shapes:
    """It takes any shape, and its strings decide how long the result's last axis is."""
    return []


def regex_full_match(c: Check) -> Shapes:
    c.that(c.has("pattern"), "pattern", "is missing. Add it")
    return [c.shape(0)]


def tokenizer(c: Check) -> Shapes:
    c.rank(0, 1, 2, "as [strings] or [rows, strings]")
    c.at_least("mincharnum", 1)
    only_given_list(c, "tokenexp", "separators")
    if c.get("tokenexp") == "." or c.get("separators") == [""]:
        c.must(c.get("mincharnum") == 1, "mincharnum", "be 1 where each character is a token")
    return []


def tf_idf(c: Check) -> Shapes:
    shape = c.rank(0, 1, 2, "as [tokens] or [rows, tokens]")
    required(c, "ngram_counts", "ngram_indexes")
    if dtypes.is_string(c.call.raw(0).dtype):
        pool = typed_list(c, "pool_strings", "pool_int64s")
    else:
        pool = typed_list(c, "pool_int64s", "pool_strings")
    c.at_least("ngram_indexes", 0)
    c.at_least("max_skip_count", 0)
    c.at_least("min_gram_length", 1)
    c.at_least("max_gram_length", c.get("min_gram_length"))
    longest = count(c, "ngram_counts")
    c.must(c.get("max_gram_length") <= longest, "max_gram_length", f"be at most {longest}, by ngram_counts")
    starts = [*c.get("ngram_counts"), count(c, pool)]
    sections = list(enumerate((end - start for start, end in pairwise(starts)), 1))
    whole = starts[0] >= 0 and all(size >= 0 and size % length == 0 for length, size in sections)
    c.must(whole, "ngram_counts", f"divide {pool} into whole n-grams")
    c.stop_if_broken()
    ngrams = sum(size // length for length, size in sections)
    sized(c, "ngram_indexes", ngrams, "one for each n-gram")
    if c.has("weights"):
        sized(c, "weights", ngrams, "one for each n-gram")
    return [(*shape[:-1], max(c.get("ngram_indexes")) + 1)]
