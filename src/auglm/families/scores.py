"""Arithmetic on a row's scores, which are a tuple of any length, so that a wrapper is written once for all families."""

from typing import Any

from numba import types

from auglm.numerics.jit import instructions


def _each(context: Any, builder: Any, signature: Any, entry: Any) -> Any:
    scores = signature.return_type
    return context.make_tuple(builder, scores, [entry(j) for j in range(len(scores))])


@instructions(lambda factor, x: tuple(factor * entry for entry in x))
def scaled(_: Any, factor: Any, x: Any) -> Any:
    """factor × x."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _each(context, builder, signature, lambda j: builder.fmul(args[0], builder.extract_value(args[1], j)))

    return x(types.float64, x), generate


@instructions(lambda x, y: tuple(a - b for a, b in zip(x, y, strict=True)))
def minus(_: Any, x: Any, y: Any) -> Any:
    """x - y."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _each(context, builder, signature, lambda j: builder.fsub(*(builder.extract_value(a, j) for a in args)))

    return x(x, x), generate


@instructions(lambda condition, x: x if condition else (0.0,) * len(x))
def only_if(_: Any, condition: Any, x: Any) -> Any:
    """x if the condition holds and otherwise zeros, even where x is NaN."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zero = context.get_constant(types.float64, 0.0)
        return _each(
            context, builder, signature, lambda j: builder.select(args[0], builder.extract_value(args[1], j), zero)
        )

    return x(types.boolean, x), generate
