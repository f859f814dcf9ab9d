"""CPU time and Monte Carlo noise of probes: python benchmarks/probes.py [SCENES]"""

import sys
import time

import numpy as np

from pirates_fast import ProbeSettings
from pirates_fast.scattering import render_to_noise
from pirates_fast.scattering.clouds import random_scene
from pirates_fast.scattering.rendering import relative_noise

VIEWS = 6

if __name__ == "__main__":
    seconds, noise, wanted = [], [], ProbeSettings().noise
    for number in range(int(sys.argv[1]) if sys.argv[1:] else 60):
        start = time.process_time()
        scene = random_scene(np.random.default_rng([1, number]))
        first = render_to_noise(scene, wanted, views=VIEWS, threads=1)
        first.stokes()
        seconds.append((time.process_time() - start) / VIEWS)
        noise.append(relative_noise(first, render_to_noise(scene, wanted, views=VIEWS, seed=1)))
    print(f"{np.mean(np.array(seconds) > 1):.0%} of scenes cost over a second an image")
    for label, values in ("CPU-seconds per image", seconds), ("noise of the worst view", noise):
        print(label, *(f"{f.__name__} {f(values):.3f}" for f in (np.mean, np.median, np.max)))
