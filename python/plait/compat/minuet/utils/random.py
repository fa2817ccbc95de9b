import random
from typing import Any

import numpy as np
from numpy.typing import NDArray

__all__ = ["random_unique_points"]


def random_unique_points(
    ndim: int, n: int, c_min: int, c_max: int, dtype: Any = np.int32
) -> NDArray[Any]:
    """[n, ndim] distinct points from c_min to c_max inclusive. `random.seed` fixes them."""
    side = max(int(c_max) - int(c_min) + 1, 0)
    volume = side**ndim
    if not 0 <= n <= volume:
        raise ValueError(f"random_unique_points: n must be from 0 to {volume}, got {n}")
    chosen: set[int] = set()
    for top in range(volume - n, volume):  # Floyd's sampling, since the volume may pass 2^63
        drawn = random.randint(0, top)
        chosen.add(top if drawn in chosen else drawn)
    numbers = random.sample(sorted(chosen), n)
    points = [[c_min + number // side**axis % side for axis in range(ndim)] for number in numbers]
    return np.array(points, dtype).reshape(n, ndim)
