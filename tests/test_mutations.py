"""Damaged copies of our own files are read, or refused in one line; cut ones never in part."""

import gzip
import os
from pathlib import Path

import numpy as np
import pytest

import pirates_fast as pf
from pirates_fast.common.probe_file import open_probes

STORED = Path(__file__).parent / "stored"
COPIES = int(os.environ.get("PIRATES_MUTATIONS", 60))


def all_probes(path):
    with open_probes(path) as probes:
        return probes.stokes(range(len(probes)))


READERS = [
    ("observation.oifits", pf.read_observation),
    ("observation.oifits", pf.describe),
    ("result.fits.gz", pf.read_result),
    ("result.fits.gz", pf.describe),
    ("prior.safetensors", pf.read_prior),
    ("paper_prior.safetensors", pf.read_prior),
    ("probes.h5", all_probes),
    ("crystal.npz", pf.read_pattern),
    ("retrieval.cxi", pf.read_retrieval),
    ("retrieval.cxi", pf.read_pattern),
    ("retrieval.npz", pf.describe),
]


def mutated(data, random):
    data, kind = np.frombuffer(data, np.uint8).copy(), random.integers(5)
    at = random.integers(len(data))
    if kind == 0:
        return data[:at]
    if kind == 1:
        data[at : at + random.integers(1, 500)] = random.choice([0, 255])
    elif kind == 2:
        digits = np.flatnonzero((data >= ord("0")) & (data <= ord("9")))
        data[random.choice(digits, 3)] = random.choice(list(b"0123456789-"), 3)
    else:
        places = random.choice(np.flatnonzero((data != 0) & (data != ord(" "))), 1 + 7 * (kind - 3))
        data[places] ^= (2 ** random.integers(8, size=len(places))).astype(np.uint8)
    return data


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "read"), READERS)
def test_mutations(tmp_path, name, read):
    data, path = (STORED / name).read_bytes(), tmp_path / name.removesuffix(".gz")
    data, messages = gzip.decompress(data) if name.endswith(".gz") else data, []
    for seed in range(COPIES):
        mutated(data, np.random.default_rng(seed)).tofile(path)
        try:
            read(path)
        except pf.InputError as error:
            messages.append(str(error))
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
    assert len(messages) > COPIES / 10
    assert not [message for message in messages if "\n" in message]


def measured(path, **options):
    seen = pf.read_observation(path, **options)
    return [seen.values, seen.errors, seen.coverage.frequency]


def from_mask(path):
    return measured(path, mask="g7", wavelength=750e-9)


def weights(path):
    prior = pf.read_prior(path)
    return [*prior.network.state_dict().values(), *prior.fisher.values()]


WHOLE = {
    "observation.oifits": measured,
    "observation.oifits.gz": measured,
    "result.fits": lambda path: [(result := pf.read_result(path)).stokes, result.model],
    "result.fits.gz": lambda path: [pf.read_image(path).stokes],
    "prior.safetensors": weights,
    "probes.h5": all_probes,
    "vector.npy": from_mask,
    "nrm_results.npz": from_mask,
    "vampires/diffdata_ring_i30_PABinNum0_0.idlvar": measured,
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_cut_file_is_refused_or_whole(tmp_path, request, name):
    path, random = tmp_path / Path(name).name, np.random.default_rng(0)
    if name == "vector.npy":
        np.save(path, random.random(168))
    elif name == "nrm_results.npz":
        u, v = pf.mask_coverage("g7", 750e-9).blocks["vis2"].uv.T
        sizes = {"visibilities": 21, "closure_phases": 35}
        arrays = {
            k + end: random.random((4, 1, n)) for k, n in sizes.items() for end in ("", "_err")
        }
        np.savez(path, u=u, v=v, **arrays)
    elif name == "observation.oifits.gz":
        path.write_bytes(gzip.compress((STORED / path.stem).read_bytes()))
    elif name == "result.fits":
        path.write_bytes(gzip.decompress((STORED / f"{name}.gz").read_bytes()))
    else:
        folder = request.getfixturevalue("data") if "/" in name else STORED
        path.write_bytes((folder / name).read_bytes())
    content, whole, refusals = path.read_bytes(), WHOLE[name](path), 0
    for end in -1, -4, -9, *random.integers(len(content), size=COPIES):
        path.write_bytes(content[:end])
        try:
            np.testing.assert_equal(*([np.array(x) for x in a] for a in (WHOLE[name](path), whole)))
        except pf.InputError:
            refusals += 1
    assert refusals >= COPIES - 1
