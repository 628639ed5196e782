"""The walk along the line of a stratified sample, which NumPy needs four sweeps for."""

from sklogreg._rows.compiled.jit import kernel
from sklogreg._rows.compiled.lanes import peek, poke
from sklogreg._types import Floats, Integers


@kernel("drawn", "multiple")
def draw(chances: Floats, offsets: Floats, drawn: Integers, multiple: Floats) -> int:
    """The plain `draw`. Return how many were drawn. ``offsets`` has a power of two entries, and is used in a cycle."""
    count, passed, position, mark = 0, 0, 0.0, peek(offsets, 0)
    for i in range(len(chances)):
        chance = peek(chances, i)
        if chance >= 1.0:
            drawn[count] = i
            poke(multiple, count, 1.0)
            count += 1
        elif chance > 0.0:
            position += chance
            while mark < position:
                drawn[count] = i
                poke(multiple, count, 1.0 / chance)
                count, passed = count + 1, passed + 1
                mark = passed + peek(offsets, passed & (len(offsets) - 1))
    return count
