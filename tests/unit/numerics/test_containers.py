"""Containers keep their content on the wire, and are taken apart and put together without loss."""

import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ovcheck.numerics import containers, dtypes
from ovcheck.runtimes.worker import wire

SHAPES = array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)
STRINGS = arrays(object, SHAPES, elements=st.text(max_size=3))
FLOATS = arrays(np.float32, SHAPES)


def holding(tensors, scalars):
    """Containers whose elements have one dtype."""
    maps = st.dictionaries(st.text(max_size=2), scalars, max_size=3)
    maps |= st.dictionaries(st.integers(-(2**63), 2**63 - 1), scalars, max_size=3)
    sequences = st.lists(tensors, max_size=3) | st.lists(maps.filter(bool), max_size=3)
    return maps | sequences | st.just(()) | st.tuples(tensors | sequences)


CONTAINERS = holding(FLOATS, st.floats(width=32).map(np.float32)) | holding(STRINGS, st.text(max_size=3))


@given(st.lists(CONTAINERS | STRINGS | FLOATS, max_size=3))
def test_values_arrive_as_they_were_sent(items):
    sent = [containers.wrap(item) for item in items]
    stream = io.BytesIO()
    wire.send(stream, {}, sent)
    stream.seek(0)
    _, received = wire.receive(stream)
    assert stream.read() == b""
    for before, after in zip(sent, received, strict=True):
        assert (after.dtype, containers.outline_of(after)) == (before.dtype, containers.outline_of(before))
        flat, true_flat = containers.elements(after), containers.elements(before)
        assert (flat.dtype, flat.shape) == (true_flat.dtype, true_flat.shape)
        assert dtypes.same_values(flat, true_flat).all()
        assert wire.same_bits(after, before)


@given(CONTAINERS)
def test_the_outline_and_the_elements_make_the_container_again(container):
    wrapped = containers.wrap(container)
    assert wire.same_bits(
        containers.filled(containers.outline_of(wrapped), containers.elements(wrapped)), wrapped
    )


@given(CONTAINERS)
def test_a_path_leads_to_its_element(container):
    wrapped = containers.wrap(container)
    for position, element in enumerate(containers.elements(wrapped)):
        item = container[0] if isinstance(container, tuple) else container
        for step in containers.path_to(containers.outline_of(wrapped), position):
            item = item[step]
        assert dtypes.same_values(item, element)


def test_values_that_differ_in_any_part_are_told_apart():
    one = np.ones(2, np.float32)
    items = [[], (), {}, [one], (one,), [one, one], [one[None]], [one.view(np.int32)], [one * 2]]
    items += [{1: one[0]}, {"1": one[0]}, {1: one[0] * 2}, np.array("a", object), np.array("b", object)]
    values = [containers.wrap(item) for item in items]
    alike = [[wire.same_bits(first, second) for first in values] for second in values]
    assert np.array_equal(alike, np.eye(len(values)))
