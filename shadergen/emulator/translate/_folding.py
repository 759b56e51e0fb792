"""Computes integer instructions on constants, as the interpreter would. Array sizes and dead branches need that."""

from collections.abc import Callable

TRUE = 0xFFFFFFFF


def _folders(bits: int) -> dict[str, Callable[..., int]]:
    def signed(a: int) -> int:
        return a - (a >> bits - 1 << bits)

    def quotient(a: int, b: int) -> int:
        x, y = signed(a), signed(b)
        return abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1) if b else 0

    return {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul": lambda a, b: a * b,
        "udiv": lambda a, b: a // b if b else 0,
        "umod": lambda a, b: a % b if b else 0,
        "sdiv": quotient,
        "srem": lambda a, b: a - quotient(a, b) * b if b else 0,
        "and": lambda a, b: a & b,
        "or": lambda a, b: a | b,
        "xor": lambda a, b: a ^ b,
        "shl": lambda a, n: a << min(n, bits),
        "shr": lambda a, n: a >> min(n, bits),
        "sar": lambda a, n: signed(a) >> min(n, bits),
        "eq": lambda a, b: -(a == b),
        "ne": lambda a, b: -(a != b),
        "ult": lambda a, b: -(a < b),
        "ule": lambda a, b: -(a <= b),
        "slt": lambda a, b: -(signed(a) < signed(b)),
        "sle": lambda a, b: -(signed(a) <= signed(b)),
        "umin": min,
        "umax": max,
        "smin": lambda a, b: min(a, b, key=signed),
        "smax": lambda a, b: max(a, b, key=signed),
    }


FOLDERS = _folders(32)
WIDE_FOLDERS = {f"{name}64": function for name, function in _folders(64).items()}

# For each instruction, the second operand that leaves the first as it is, and the one that is itself the result.
NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "and": TRUE, "or": 0, "xor": 0, "shl": 0, "shr": 0, "sar": 0, "sdiv": 1}
ABSORBING = {"mul": 0, "and": 0, "or": TRUE}
COMMUTATIVE = {"add", "mul", "and", "or", "xor", "eq", "ne"}
