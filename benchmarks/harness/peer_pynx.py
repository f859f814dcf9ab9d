"""One process of PyNX, on its CPU back end: python peer_pynx.py INTENSITIES.npy FOLDER

It prints a line once it has been imported. Then it restarts until it is killed, and prints each
finished start's file. The recipe solved most often of fifteen, tried on other crystals.
"""

import contextlib
import io
import itertools
import os
import sys
from pathlib import Path

import numpy as np
from scipy import fft

os.environ["PYNX_PU"] = "cpu"
with contextlib.redirect_stdout(io.StringIO()):
    from pynx.cdi import cpu_operator as op
    from pynx.cdi.cdi import CDI, SupportTooLarge, SupportTooSmall

SUPPORT = op.SupportUpdate(0.42, smooth_width=(1.0, 0.5, 600), method="rms")
STAGES = [
    op.AutoCorrelationSupport(0.1),
    op.InitObjRandom(),
    op.ScaleObj(method="F"),
    (SUPPORT * op.HIO() ** 20) ** 25,
    op.DetwinHIO(nb_cycle=10),
    (SUPPORT * op.RAAR() ** 20) ** 5,
    op.ER() ** 20,
]

print("imported", flush=True)
intensities = np.fft.ifftshift(np.load(sys.argv[1]))
for number in itertools.count():
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.suppress(SupportTooLarge, SupportTooSmall),
        fft.set_workers(-1),
    ):
        state = CDI(intensities.copy())
        for stage in STAGES:
            state = stage * state
    np.save(path := Path(sys.argv[2], f"{number}.npy"), state.get_obj(shift=True))
    print(path, flush=True)
    sys.stdin.readline()  # while the start is scored
