"""The exponential and the GELU of a vector, to float32's rounding."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from atdsr.fast.cpu.launch import inlined
from atdsr.fast.cpu.vectors import Vector, low_bits_as_exponent, magnitude, spread, where_less

LOG2_E = math.log2(math.e)
_POWER_OF_TWO = tuple(Chebyshev.interpolate(np.exp2, 5, [-0.5, 0.5]).convert(kind=Polynomial).coef[::-1])
# Adding this rounds a float to a whole number, and leaves that in its low bits with an exponent's bias.
_ROUNDER = 1.5 * 2**23 + 127
# The floor keeps results, and their products, out of the subnormal numbers, which stall some processors.
_LEAST_EXPONENT = -64.0

# Abramowitz and Stegun, 7.1.28: erfc(z) is a polynomial to the power -16, within 3e-7.
_ERFC = (1.0, 0.0705230784, 0.0422820123, 0.0092705272, 0.0001520143, 0.0002765672, 0.0000430638)
_TAIL = tuple(term * 2 ** (1 / 16 - power / 2) for power, term in enumerate(_ERFC))[::-1]


@inlined
def _polynomial(x: Vector, terms: tuple[float, ...]) -> Vector:
    total = spread(terms[0])
    for term in terms[1:]:
        total = total * x + term
    return total


@inlined
def larger(left: Vector, right: Vector) -> Vector:
    """NaN where `left` is."""
    return where_less(left, right, right, left)


@inlined
def exp2(x: Vector) -> Vector:
    """For `x` up to 127."""
    x = larger(x, _LEAST_EXPONENT)
    rounded = x + _ROUNDER
    return _polynomial(x - (rounded - _ROUNDER), _POWER_OF_TWO) * low_bits_as_exponent(rounded)


@inlined
def _over_tail(distance: Vector) -> Vector:
    """One over the normal distribution's mass beyond `distance`."""
    power = _polynomial(distance, _TAIL)
    for _ in range(4):
        power = power * power
    return power


@inlined
def gelu(x: Vector) -> Vector:
    return larger(x, 0) - magnitude(x) / _over_tail(magnitude(x))


@inlined
def gelu_slope(x: Vector) -> Vector:
    tail = 1 / _over_tail(magnitude(x))
    density = exp2(-0.5 * LOG2_E * x * x) * (2 * math.pi) ** -0.5
    # Far out, the exponential's floor would let the product grow.
    return where_less(x, 0, tail, 1 - tail) + where_less(magnitude(x), 9, x * density, 0)
