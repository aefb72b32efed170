"""Chooses a finished graph's size and form."""

import random
from dataclasses import replace

from ovcheck.fuzzing.candidates.plainer_tensors import data_of
from ovcheck.fuzzing.draft import Draft
from ovcheck.fuzzing.forms import Form
from ovcheck.fuzzing.graphs.enlarging import enlarged

# How often each feature comes. Such a graph shares no session, and a large one costs ten small ones.
_LARGE = 0.015
_FUNCTIONS = 0.015  # of each of the two kinds
_CONSTANTS_INSIDE = 0.5  # of graphs with bodies
_SECOND_CALL = 0.15  # of small graphs with open dimensions; all the large ones get one


def finished(draft: Draft, rng: random.Random) -> Draft:
    """Mostly the draft as it is, and sometimes at a real size or in another form."""
    if rng.random() < _LARGE and (large := enlarged(draft, rng)):
        draft = large
        if not draft.dynamic and rng.random() < 0.5:
            draft = replace(draft, dynamic=_first_axes(draft))
    form = Form(
        node_functions=rng.random() < _FUNCTIONS,
        one_function=rng.random() < _FUNCTIONS,
        constants_inside=draft.has_bodies and rng.random() < _CONSTANTS_INSIDE,
        second_call=bool(draft.dynamic) and (draft.is_large or rng.random() < _SECOND_CALL),
    )
    return draft if form == draft.form else replace(draft, form=form)


def _first_axes(draft: Draft) -> dict[str, list[int]]:
    """The first axis of each input of data, which is a model's batch."""
    data = data_of(draft)
    return {name: [0] for name, tensor in draft.fed.items() if tensor.ndim and name in data}
