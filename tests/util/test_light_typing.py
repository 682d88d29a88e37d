"""The light `NamedTuple` behaves as the standard one."""

import copy
import typing

import pytest

from agent_kit.util import light_typing


@pytest.mark.parametrize("base_class", [light_typing.NamedTuple, typing.NamedTuple])
def test_named_tuple_has_fields_defaults_and_methods(base_class):
    class Interval(base_class):
        """Two offsets."""

        start: int
        end: int = 10

        @property
        def length(self):
            return self.end - self.start

    interval = Interval(3)

    assert interval == (3, 10)
    assert interval._asdict() == {"start": 3, "end": 10}
    assert interval._replace(end=4).length == 1
    assert Interval._make([1, 3]).length == 2
    assert copy.deepcopy(interval).length == 7
    assert repr(interval) == "Interval(start=3, end=10)"
    assert Interval.__doc__ == "Two offsets."
    with pytest.raises(AttributeError):
        interval.other = 1
