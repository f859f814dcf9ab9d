"""Every solver on objects whose truth is known, and the verdict on those that it cannot solve."""

import numpy as np
import pytest
import torch

import pirates_fast as pf
from pirates_fast import phasing
from pirates_fast.diffraction.preparation.noise import photon_intensity
from simulators import cells


def crystal(number=3, **settings):
    return pf.make_crystal(pf.CrystalSettings(**{"size": 48, "seed": 7} | settings), number)


def solved(result, truth, error):
    assert result.converged, result.failure
    assert pf.object_error(result.object, truth) < error


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({}, 0.01),
        ({"size": 128, "photons": 1e7, "dislocations": 10}, 0.04),
        ({"size": 128, "photons": 1e7, "beamstop": 2}, 0.04),
        ({"dimensions": 3, "size": 20, "photons": 2e5}, 0.12),
    ],
)
def test_auto(settings, error):
    made = crystal(**settings)
    result = pf.retrieve(pf.Pattern(made.data, made.mask))
    solved(result, made.truth, error)
    assert result.support.sum() == pytest.approx(np.count_nonzero(made.truth), rel=0.02)
    # The scale is exact only over the fitted pixels, and this sum has the held-out ones too.
    assert result.model[~made.mask].sum() == pytest.approx(made.data.sum(), rel=2e-3)


def test_auto_keeps_a_void_and_an_uneven_magnitude():
    made = crystal(size=128, photons=1e7, uneven=True)
    result = pf.retrieve(made.data)
    solved(result, made.truth, 0.04)
    assert result.support.sum() == np.count_nonzero(made.truth)


@pytest.mark.parametrize("make", [cells.cell, cells.textured])
def test_auto_tells_other_objects_from_crystals(make):
    random = np.random.default_rng(1)
    truth = make(random, 48)
    result = pf.retrieve(cells.pattern(truth, random, 1e9))
    solved(result, truth, 0.1)
    assert result.kind in ("cell", "textured")


def test_real_imaginary_split_solves_a_cell():
    random = np.random.default_rng(2)
    truth = cells.cell(random, 48)
    data = cells.pattern(truth, random)
    solved(pf.retrieve(data, "double-dip", split="real-imaginary"), truth, 0.05)


@pytest.mark.parametrize(("method", "error"), [("double-dip", 0.05), ("hes", 0.02), ("raar", 0.02)])
def test_other_methods(method, error):
    made = crystal(1, size=32)
    assert pf.object_error(pf.retrieve(made.data, method, rounds=1).object, made.truth) < error


def test_a_single_decoder_solves_a_crystal_with_one_dislocation():
    made = crystal(0, size=32, dislocations=1)
    assert pf.object_error(pf.retrieve(made.data, "dip", rounds=1).object, made.truth) < 0.1


def test_hio_solves_an_object_that_fills_its_support():
    random = np.random.default_rng(0)
    truth = random.uniform(0.5, 1, (17, 17)) * np.exp(0.5j * random.normal(size=(17, 17)))
    data = np.fft.fftshift(abs(np.fft.fft2(truth, (34, 34))) ** 2)
    solved(pf.retrieve(data, "hio"), truth, 0.01)


@pytest.mark.parametrize(("method", "error"), [("double-dip", 0.2), ("hes", 0.1)])
def test_other_methods_in_3d(method, error):
    made = crystal(1, dimensions=3, size=16)
    assert pf.object_error(pf.retrieve(made.data, method, rounds=1).object, made.truth) < error


@pytest.mark.parametrize("method", ["auto", "hes", "double-dip"])
def test_odd_oblong_and_off_centre(method):
    truth = crystal(2, size=32).truth
    data = np.fft.fftshift(abs(np.fft.fft2(truth, (67, 129))) ** 2)
    result = pf.retrieve(np.roll(data, (-6, 11), (0, 1)), method)
    rows, columns = np.indices(truth.shape)
    assert result.object.shape == (34, 65)
    solved(result, truth * np.exp(2j * np.pi * (11 * columns / 129 - 6 * rows / 67)), 0.05)


def test_scale_and_seed():
    data = crystal(photons=1e6).data
    first = pf.retrieve(data, seed=4).object
    assert np.array_equal(pf.retrieve(data, seed=4).object, first)
    assert not np.array_equal(pf.retrieve(data, seed=5).object, first)
    for factor in 2.0**-80, 2.0**80:
        assert np.array_equal(pf.retrieve(data * factor, seed=4).object / factor**0.5, first)


def test_ignores_the_callers_torch_state():
    made = crystal(size=24)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.autocast("cpu"):
            state = torch.get_rng_state()
            solved(pf.retrieve(made.data), made.truth, 0.02)
            assert torch.equal(torch.get_rng_state(), state)
    finally:
        torch.set_default_dtype(torch.float32)


def test_on_the_torch_twins(monkeypatch):
    monkeypatch.setenv("PIRATES_BACKEND", "torch")
    made = crystal(1, size=16)
    result = pf.retrieve(made.data, rounds=1)
    assert result.backend == "torch"
    solved(result, made.truth, 0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize("method", ["auto", "hes", "double-dip"])
def test_cuda_repeats_itself(method):
    made = crystal(1, size=32)
    first, second = (pf.retrieve(made.data, method, device="cuda") for _ in range(2))
    solved(first, made.truth, 0.05)
    assert first.backend == "cuda"
    assert np.array_equal(first.object, second.object)


@pytest.mark.parametrize("trouble", ["noise", "undersampled", "faint", "beamstop"])
def test_says_when_it_fails(trouble):
    made = crystal(**{"faint": {"photons": 500}, "beamstop": {"beamstop": 20}}.get(trouble, {}))
    data = {
        "noise": np.random.default_rng(0).poisson(20, (48, 48)),
        "undersampled": made.data[::2, ::2],
    }.get(trouble, np.ma.array(made.data, mask=made.mask))
    result = pf.retrieve(data, rounds=1)
    assert not result.converged
    assert ("too little oversampling" in result.failure) == (trouble == "undersampled")
    assert np.isfinite(result.object).all()


@pytest.mark.parametrize("spoilt", [1, 5])
def test_drops_starts_that_go_nan(spoilt):
    def spoil(state):
        state.objects[:spoilt, 3, 3] = torch.nan
        return state

    made, first = crystal(1, size=24), phasing.METHODS["auto"][0]
    result = pf.retrieve(made.data, recipe=[*first.search, spoil, first.fits[0]], rounds=1)
    assert np.isfinite(result.object).all()
    assert result.failure == ("every start diverged" if spoilt == 5 else None)


def test_progress_only_rises():
    reports = []
    pf.retrieve(crystal(size=24).data, progress=lambda done, total, _: reports.append(done / total))
    assert reports == sorted(reports)
    assert len(set(reports)) > 10
    assert reports[-1] == 1


@pytest.mark.parametrize(
    "settings", [{"size": 128, "photons": 1e7}, {"dimensions": 3, "photons": 3e5}]
)
def test_finds_the_intensity_of_a_photon(settings):
    made = crystal(**settings, beamstop=4)
    assert photon_intensity(pf.Pattern(37 * made.data, made.mask)) == pytest.approx(37, rel=0.1)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones(64), {}, "2D or 3D"),
        (np.ones((64, 4)), {}, "at least 16"),
        (np.broadcast_to(1.0, (600, 600, 600)), {}, "limits"),
        (np.ones((32, 32), complex), {}, "not real numbers"),
        (np.zeros((32, 32)), {}, "no signal"),
        (np.full((32, 32), np.nan), {}, "no signal"),
        (1 - 2 * np.eye(32), {}, "32 intensities are negative"),
        (np.fft.ifftshift(crystal().data), {}, "fftshift"),
        (np.ones((32, 32)), {"method": "magic"}, "double-dip"),
        (np.ones((32, 32)), {"split": "both"}, "real-imaginary"),
        (np.ones((32, 32)), {"method": "hes", "split": "real-imaginary"}, "hes does not"),
        (np.ones((32, 32)), {"rounds": 0}, "rounds"),
    ],
)
def test_refuses_bad_input(data, options, message):
    with pytest.raises(pf.InputError, match=message):
        pf.retrieve(data, **options)


@pytest.mark.parametrize(
    "name", ["2d_12defects_exact", "2d_09defects_noisy", "2d_06defects_uneven"]
)
def test_independent_crystals(data, name):
    path = data / "crystals" / f"{name}.npz"
    solved(pf.retrieve(pf.read_pattern(path)), np.load(path)["truth"], 0.05)
