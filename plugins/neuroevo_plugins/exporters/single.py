"""Rewrite C99 in doubles to floats: the type, the constants and the functions of math.h. It serves any family's C."""

import re

import numpy as np

_MATH = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1 fabs fdim floor
    fma fmax fmin fmod frexp hypot ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf nearbyint
    nextafter pow remainder rint round scalbn sin sinh sqrt tan tanh tgamma trunc"""
_TOKEN = re.compile(
    rf"""(?P<text> /\*.*?\*/ | //[^\n]* | "(?:\\.|[^"\\])*" )
    | (?P<constant> (?<![\w.]) (?: (?:\d+\.\d*|\.\d+) (?:[eE][-+]?\d+)? | \d+[eE][-+]?\d+ ) ) [lL]? (?![\w.])
    | (?P<hexadecimal> \b 0[xX][\da-fA-F.]+[pP][-+]?\d+ ) [lL]? \b
    | (?P<type> \b (?:long\s+)? double \b )
    | (?P<function> \b (?:{"|".join(_MATH.split())}) (?=\s*\() )
    | (?P<infinity> \b HUGE_VAL \b )""",
    re.VERBOSE | re.DOTALL,
)
_LEAST, _MOST = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


def in_single_precision(source: str) -> str:
    return _TOKEN.sub(_rewritten, source)


def _rewritten(token: re.Match[str]) -> str:
    match token.lastgroup:
        case "constant":
            return _constant(float(token["constant"]))
        case "hexadecimal":
            return _constant(float.fromhex(token["hexadecimal"]))
        case "type":
            return "float"
        case "function":
            return f"{token[0]}f"
        case "infinity":
            return "INFINITY"
    return token[0]


def _constant(value: float) -> str:
    """The nearest float that is neither zero nor infinite, so that a guard such as 1e-300 still guards."""
    return f"{np.float32(value and min(max(value, _LEAST), _MOST))!s}f"
