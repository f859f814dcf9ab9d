"""Whole fits against other packages, each of which runs in a process of its own."""

import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import pirates_fast as pf

from . import peer_mira
from .commands import timed, timed_python
from .rows import OURS, Row
from .scores import contest_error

HERE = Path(__file__).parent
_SOLVED, _MOST_STARTS = 0.15, 8  # an object error; of a peer
_CASE = "64³, 10⁸ photons"


def _crystals():
    """Twenty, of which one in five is perfect."""
    counts = [None] * 16 + [0] * 4
    each = (pf.CrystalSettings(3, 32, photons=1e8, dislocations=n) for n in counts)
    return [pf.make_crystal(settings, number) for number, settings in enumerate(each)]


def pynx(folder):
    """The time to a solved crystal in Python, once both are imported."""
    if not find_spec("pynx"):
        return
    row, crystals = Row("retrieve", _CASE, "cpu"), _crystals()
    pf.retrieve(crystals[0].data, device="cpu")
    for crystal in crystals:
        start = time.perf_counter()
        found = pf.retrieve(crystal.data, device="cpu").object
        row.add(OURS, time.perf_counter() - start, error=pf.object_error(found, crystal.truth, 20))
        row.add("PyNX", *_restart("peer_pynx.py", crystal.data, crystal.truth, folder, True))
    yield row


def cohere(folder):
    """The time to a solved crystal as a whole process."""
    if not find_spec("cohere_core"):
        return
    row = Row("command", f"phase, {_CASE}", "cpu")
    for crystal in _crystals():
        np.save(pattern := folder / "pattern.npy", crystal.data)
        cost = timed("phase", pattern, "-o", folder / "out.cxi", "--device", "cpu")
        found = pf.read_retrieval(folder / "out.cxi").object
        row.add(OURS, *cost, pf.object_error(found, crystal.truth, 20))
        row.add("cohere", *_restart("peer_cohere.py", np.sqrt(crystal.data), crystal.truth, folder))
    yield row


def _restart(script, data, truth, folder, after_imports=False):
    """A peer's seconds and its least error. The truth tells it when to stop, as it does not us.
    If it runs out of starts, those seconds are too few."""
    np.save(path := folder / "data.npy", data.astype(np.float32))
    command = [sys.executable, "-W", "ignore", HERE / script, path, folder]
    seconds, errors, start = 0.0, [1.0], time.perf_counter()
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        try:
            if after_imports:
                peer.stdout.readline()
                start = time.perf_counter()
            while min(errors) > _SOLVED and len(errors) <= _MOST_STARTS:
                found = peer.stdout.readline().strip()
                seconds += time.perf_counter() - start
                errors.append(pf.object_error(np.load(found), truth, 20))
                start = time.perf_counter()
                print(file=peer.stdin, flush=True)
        finally:
            peer.kill()
    return seconds, None, min(errors)


def contest(folder):
    """The time to an image of the 2004 contest, as whole processes."""
    if "PIRATES_TEST_DATA" not in os.environ:
        return
    from astropy.io import fits

    data = Path(os.environ["PIRATES_TEST_DATA"], "oifits/contest2004_data1.oifits")
    truth = fits.getdata(data.with_name("contest2004_data1_truth.fits"))
    row = Row("command", "reconstruct, 2004 contest", "cpu")
    for _ in range(3):
        cost = timed("reconstruct", data, "-o", folder / "a.fits", "--device", "cpu")
        ours = pf.read_image(folder / "a.fits")
        row.add(OURS, *cost, contest_error(ours.stokes[0], ours.pixel_mas, truth))
        if find_spec("virgil"):
            cost = timed_python(HERE / "peer_virgil.py", data, folder / "virgil.npz")
            row.add("virgil", *cost, contest_error(*np.load(folder / "virgil.npz").values(), truth))
        if peer_mira.IS_INSTALLED:
            start = time.perf_counter()
            # Of six regularisers and weights, this comes closest to the truth.
            found = peer_mira.image(data, 0.25, 64, "compactness -gamma=6mas -mu=1e6")
            row.add("MiRA", time.perf_counter() - start, None, contest_error(found, 0.25, truth))
    yield row
