"""What a real detector does to a simulated pattern, with no mask to say so."""

import numpy as np


def flawed(counts, random, beamstop=None):
    """A beamstop stored as zeros, two gaps coded -1 and -2, 20 hot pixels, and a peak that is 10
    pixels off centre."""
    stored, side = counts.astype(np.int32), counts.shape[-1]
    radius = np.linalg.norm(np.indices(counts.shape).T - side // 2, axis=-1).T
    stored[radius <= (beamstop or (3 if counts.ndim == 2 else 2))] = 0
    width = max(2, side // 64)
    row, column = (
        side // 2 + random.choice([-1, 1]) * random.integers(side // 10, side // 3) for _ in "rc"
    )
    stored[..., row : row + width, :], stored[..., column : column + width] = -1, -2
    rows, columns = random.integers(side, size=(2, 20))
    stored[..., rows, columns] = counts.max() * 10 ** random.uniform(-1, 2, 20)
    return np.roll(stored, (6, -8), (-2, -1))
