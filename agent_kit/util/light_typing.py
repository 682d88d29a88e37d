"""`NamedTuple` and `Annotated` for the modules that `recall` and the hooks load.

Importing `typing` and `annotationlib`, as the standard ones do, takes as long as a search. Type checkers see those.
"""

from collections import namedtuple

TYPE_CHECKING = False

if TYPE_CHECKING:
    from typing import Annotated as Annotated
    from typing import NamedTuple as NamedTuple
else:

    class Annotated:
        """`Annotated[T, metadata]` evaluates to the tuple `(T, metadata)`."""

        def __class_getitem__(cls, arguments):
            return arguments

    class _NamedTupleMeta(type):
        def __new__(cls, name, bases, namespace):
            declared_class = super().__new__(cls, name, (), namespace)
            if not bases:
                return declared_class
            field_names = list(declared_class.__annotations__)
            defaults = [namespace.pop(field_name) for field_name in field_names if field_name in namespace]
            tuple_class = namedtuple(name, field_names, defaults=defaults)
            return type(name, (tuple_class,), {**namespace, "__slots__": ()})

    class NamedTuple(metaclass=_NamedTupleMeta):
        """The annotations of a subclass are evaluated at its definition, so they cannot name a later class."""
