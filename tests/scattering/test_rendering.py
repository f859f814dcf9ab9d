"""Radiative transfer against analytic cases, conservation laws and RADMC-3D."""

from dataclasses import replace

import numpy as np
import pytest

from oracle import relative
from pirates_fast import InputError
from pirates_fast.scattering import DustyStar, Grains, render, render_to_noise
from pirates_fast.scattering.rendering import relative_noise

ANGLES = np.linspace(0, 180, 721)
COS = np.cos(np.radians(ANGLES))
RAYLEIGH = Grains(1.0, ANGLES, np.array([1 + COS**2, COS**2 - 1, 2 * COS, 0 * COS]))


def cube(size=33):
    axis = np.arange(size) - size // 2
    return np.meshgrid(axis, axis, axis, indexing="ij")


def blob(depth=0.3):
    z, y, x = cube()
    return DustyStar(
        depth * np.exp(-((z - 3) ** 2 + (y - 7) ** 2 + (x + 5) ** 2) / 18), 1, 3, RAYLEIGH
    )


def azimuthal(stokes):
    north, west = np.indices(stokes.shape[1:]) - stokes.shape[-1] // 2
    twice = 2 * np.arctan2(-west, north)
    return -(stokes[1] * np.cos(twice) + stokes[2] * np.sin(twice))


@pytest.mark.parametrize("at", [(0, 12, 0), (0, 0, 12), (0, 9, -9), (7, -6, -9), (-10, 3, 8)])
def test_one_thin_cell_lit_by_a_point(at):
    extinction = np.zeros((33, 33, 33))
    extinction[tuple(np.add(at, 16))] = 1e-4
    light = render(DustyStar(extinction, 1, 0.05, RAYLEIGH), 33, rays=2000, packets=0).scattered[0]
    towards, north, west = at
    square = np.dot(at, at)
    cos2, angle = towards**2 / square, np.arctan2(-west, north)
    scale = 1e-4 / square * 3 / (16 * np.pi)
    expected = [1 + cos2, -(1 - cos2) * np.cos(2 * angle), -(1 - cos2) * np.sin(2 * angle)]
    assert light[:, 16 + north, 16 + west] / scale == pytest.approx(expected, abs=0.01)
    assert np.count_nonzero(light[0]) == 1


def test_a_finite_star_depolarises():
    # Cassinelli, Nordsieck & Murison (1987): by the cosine of the star's angular radius.
    extinction = np.zeros((65, 65, 65))
    extinction[32, 62, 32] = 1e-4
    near, point = (
        render(DustyStar(extinction, 1, radius, RAYLEIGH), 65, rays=50_000, packets=0)
        .scattered[0, 1]
        .sum()
        for radius in (24, 0.05)
    )
    assert near / point == pytest.approx(np.sqrt(1 - (24 / 30) ** 2), rel=0.01)


def test_direct_light_is_attenuated_and_the_star_hides_dust():
    z, y, x = cube()
    screen = render(DustyStar(0.25 * (z > 12), 1, 5, RAYLEIGH), 33, views=2, rays=0, packets=0)
    assert screen.star.sum((1, 2)) == pytest.approx([np.exp(-1), 1], rel=1e-5)
    assert screen.scattered[0, 0, 16, 16] > 0
    assert screen.scattered[1, 0, 16, 16] == 0


def test_a_thick_white_shell_conserves_energy():
    radius = np.linalg.norm(cube(), axis=0)
    scene = DustyStar(0.4 * np.exp(-((radius - 10) ** 2) / 8), 1, 0.3, RAYLEIGH)
    light = render(scene, 33, views=6, rays=50_000, packets=50_000)
    assert light.star.sum() / 6 < 0.2
    assert (light.star.sum() + light.scattered[:, 0].sum()) / 6 == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize(
    ("view", "axes", "turns"),
    [(1, (0, 2), 2), (2, (0, 2), -1), (3, (0, 2), 1), (4, (0, 1), -1), (5, (0, 1), 1)],
)
def test_views_are_rotations_of_the_scene(view, axes, turns):
    scene = blob()
    turned = replace(scene, extinction_per_mas=np.rot90(scene.extinction_per_mas, turns, axes))
    found = render(scene, 33, views=6, rays=40_000, packets=40_000).scattered[view]
    expected = render(turned, 33, rays=40_000, packets=40_000, seed=1).scattered[0]
    assert relative(found, expected) < 0.05


def test_a_seed_gives_the_same_bits_on_any_number_of_threads():
    images = [
        render(blob(), 40, views=3, rays=5000, packets=5000, seed=seed, threads=threads).scattered
        for seed, threads in ((1, 1), (1, 2), (1, 7), (2, 1))
    ]
    assert [np.array_equal(images[0], other) for other in images[1:]] == [True, True, False]


def test_reaches_the_noise_asked_for():
    first, second = (render_to_noise(blob(1.0), 0.004, 33, seed=seed) for seed in (1, 2))
    assert 0.002 < relative_noise(first, second) < 0.006


def test_no_dust():
    light = render(replace(blob(), extinction_per_mas=np.zeros((9, 9, 9))), 16)
    assert not light.scattered.any()
    assert light.stokes()[0, 0].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "change",
    [
        {"extinction_per_mas": np.full((9, 9, 9), np.nan)},
        {"extinction_per_mas": -np.ones((9, 9, 9))},
        {"extinction_per_mas": np.ones((9, 9, 8))},
        {"star_radius_mas": 40},
        {"grains": replace(RAYLEIGH, albedo=1.5)},
        {"grains": replace(RAYLEIGH, matrix=RAYLEIGH.matrix * [[1], [3], [1], [1]])},
    ],
)
def test_refuses_unphysical_scenes(change):
    with pytest.raises(InputError):
        render(replace(blob(), **change))


def test_small_grains_scatter_as_rayleigh_says():
    grains = Grains.from_mie(index=1.5, max_radius=3e-9)
    assert grains.albedo == pytest.approx(1)
    assert grains.phase_table() == pytest.approx(RAYLEIGH.phase_table(), abs=2e-4)


@pytest.mark.parametrize("name", ["blob_tau1", "shell_tau0.1", "shell_tau2"])
def test_matches_radmc(data, name):
    case = np.load(data / f"scattering/{name}.npz")
    grains = Grains.from_mie(index=case["m"].item())
    scene = DustyStar(case["ext_per_mas"], 2.0, 15.0, grains)
    runs = [render(scene, rays=1_000_000, seed=seed) for seed in (0, 1)]
    ours = (runs[0].scattered[0] + runs[1].scattered[0]) / 2
    theirs = case["iqu"].astype(float)
    theirs[0] -= case["direct_star"]
    assert grains.albedo == pytest.approx(case["albedo"], rel=1e-3)
    assert runs[0].star.sum() == pytest.approx(case["direct_star"].sum(), rel=1e-3)
    assert ours[0].sum() == pytest.approx(theirs[0].sum(), rel=0.01)
    assert azimuthal(ours).sum() == pytest.approx(azimuthal(theirs).sum(), rel=0.01)
    own_noise = (runs[0].scattered[0] - runs[1].scattered[0]) / 2
    their_noise = (case["iqu_seed1"] - case["iqu_seed2"]) / 2
    for planes in slice(0, 1), slice(1, 3):
        combined = np.hypot(*(np.linalg.norm(x[planes]) for x in (own_noise, their_noise)))
        assert np.linalg.norm((ours - theirs)[planes]) < 1.15 * combined
