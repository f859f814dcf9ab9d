"""Time and memory to prepare a whole Eiger 4M's scan, against the time to read all its frames.

python benchmarks/raw_scan.py [bitshuffle gzip tiles]
"""

import subprocess
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

import pirates_fast as pf

FOLDER, SHAPE = Path("build/raw_scan"), (200, 2162, 2068)
LAYOUTS = {
    "bitshuffle": {"chunks": (1, *SHAPE[1:]), **hdf5plugin.Bitshuffle()},
    "gzip": {"chunks": (1, *SHAPE[1:]), "compression": "gzip", "compression_opts": 1},
    "tiles": {"chunks": (1, 128, 128), "compression": "gzip", "compression_opts": 1},
}
TIMED = """
import re, sys, time, h5py, hdf5plugin, pirates_fast as pf
read, start = pf.read_pattern, time.process_time()
{}
seconds, status = time.process_time() - start, open("/proc/self/status").read()
print(seconds, int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) / 1024)
"""


def write(path, layout):
    """A crystal's peak of 1e7 photons off centre, a faint background, gaps and hot pixels."""
    random = np.random.default_rng(0)
    truth = pf.make_crystal(pf.CrystalSettings(dimensions=3, size=48), 0).truth
    peak = np.fft.fftshift(abs(np.fft.fftn(truth, (200, 256, 256), range(3))) ** 2)
    peak *= 1e7 / peak.sum()
    hot = tuple(random.integers(size, size=200) for size in SHAPE[1:])
    with h5py.File(path, "w") as file:
        data = file.create_dataset("1.1/measurement/eiger", SHAPE, "u4", **LAYOUTS[layout])
        for number, mean in enumerate(peak):
            frame = np.zeros(SHAPE[1:], "u4")
            frame.flat[random.integers(frame.size, size=frame.size // 1000)] = 1
            frame[1300:1556, 500:756] += random.poisson(mean).astype("u4")
            frame[hot] += random.poisson(300, 200).astype("u4")
            frame[512:550] = frame[1062:1100] = frame[1612:1650] = frame[:, 1028:1040] = 2**32 - 1
            data[number] = frame


def timed(code, path):
    command = [sys.executable, "-c", TIMED.format(code), path]
    *lines, last = subprocess.check_output(command, text=True).splitlines()
    return *map(float, last.split()), lines


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    for layout in sys.argv[1:] or LAYOUTS:
        if not (path := FOLDER / f"{layout}.h5").exists():
            write(path, layout)
        reading, _, _ = timed(
            "for _ in h5py.File(sys.argv[1])['1.1/measurement/eiger']: pass", path
        )
        seconds, megabytes, notes = timed("print(*read(sys.argv[1]).notes, sep='\\n')", path)
        print(f"{layout}: read in {reading:.1f} s; prepared in {seconds:.1f} s, {megabytes:.0f} MB")
        print(*(f"  {note}" for note in notes[:-1]), sep="\n", flush=True)
