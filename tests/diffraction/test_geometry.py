"""Reciprocal space against xrayutilities, and the motors of scans' files."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
import xrayutilities as xu

import pirates_fast as pf
from simulators.bragg_scans import AXES, DIRECT_BEAM, DISTANCE, ENERGY_EV, PIXEL, pixel_q
from strain import CASES

DATA = np.ones((40, 50, 60))
LENGTHS = {"energy_ev": ENERGY_EV, "distance": DISTANCE, "pixel_size": PIXEL}


def geometry_of(number, **changes):
    beamline, motor, angles = CASES[number]
    scan = {"angles_deg": angles, "rocking_motor": motor, "rocking_step_deg": -0.01}
    return pf.Geometry(
        **LENGTHS | scan | {"beamline": beamline, "direct_beam": DIRECT_BEAM} | changes
    )


@pytest.mark.parametrize("number", range(len(CASES)))
def test_each_pixel_through_crops_bins_and_changes_of_axes(number):
    """A pattern of the pixels' own q shows where each of them went."""
    beamline, motor, angles = CASES[number]
    q = pixel_q(beamline, angles | {motor: angles[motor] - 0.01 * np.arange(40)}, 50, 60)
    axis, geometry = number % 3, geometry_of(number)

    def in_file(frames, *sides):
        return (*sides[:axis], frames, *sides[axis:])

    layout = {"centre": in_file(19, 27, 29), "crop": in_file(35, 37, 51), "bin": in_file(2, 1, 3)}
    settings = pf.Preparation(**layout, rocking_axis=axis, geometry=geometry, auto_mask=False)
    patterns = [pf.prepare(np.moveaxis(200 + part, 0, axis), settings) for part in q]
    expected, found = np.array([p.intensity for p in patterns]) / 6 - 200, patterns[0].geometry
    for pixel in (0, 0, 0), (8, 18, 8), (16, 3, 11):
        assert 1e-9 * found.q(pixel) == pytest.approx(expected[:, *pixel], abs=1e-6)
    steps = np.array(np.gradient(expected, axis=(1, 2, 3)))[..., 8, 18, 8]
    turns = (steps * [[17], [37], [17]]) @ found.voxel_matrix * 1e9 / (2 * np.pi)
    assert turns == pytest.approx(np.eye(3), abs=1e-4)


def test_a_users_own_axes_in_xrayutilities_usual_frame():
    axes = {"sample_axes": {"om": "y-", "phi": "z+"}, "detector_axes": {"nu": "z-", "tt": "y-"}}
    angles = {"om": 20, "phi": 33, "nu": 7, "tt": 41}
    own = {"pixel_axes": ("z-", "y+"), "beam_axis": "x+", "angles_deg": angles, "beamline": None}
    geometry = geometry_of(0, **axes, **own, rocking_motor="om", direct_beam=(25, 30))
    convert = xu.QConversion(["y-", "z+"], ["z-", "y-"], (1, 0, 0), en=ENERGY_EV)
    found = pf.Pattern(DATA, geometry=geometry).geometry.scattering_vector
    assert 1e-10 * found == pytest.approx(convert.point(19.8, 33, 7, 41), abs=1e-6)


@pytest.mark.parametrize("name", ["id01", "p10"])
def test_the_bundled_axes_are_those_of_cdiutils(name):
    import cdiutils

    theirs, ours = cdiutils.Geometry.from_setup(name), pf.Geometry(beamline=name)
    sample = [axis for motor, axis in ours.sample_axes.items() if motor not in ("mu", "chi")]
    assert (sample, [*ours.detector_axes.values()]) == (
        theirs.sample_circles,
        theirs.detector_circles,
    )
    assert ours.pixel_axes == (theirs.detector_axis0_orientation, theirs.detector_axis1_orientation)


@pytest.mark.parametrize("two_theta", [32, 90])
def test_voxels_have_edges_and_not_spacings_of_planes(two_theta):
    angles = {"mu": 0, "eta": 10, "phi": 0, "nu": 0, "delta": two_theta}
    full = geometry_of(0, angles_deg=angles, direct_beam="peak")
    short = pf.Geometry(**LENGTHS, rocking_step_deg=0.01, two_theta_deg=two_theta)
    theta, wavelength = np.radians(two_theta / 2), 1.23984198e-6 / ENERGY_EV
    steps = np.array([2 * np.sin(theta) * np.radians(0.01), PIXEL, PIXEL]) * DATA.shape
    edges = wavelength / steps / [np.cos(theta), np.cos(theta), 1]
    for geometry in full, replace(short, scattering_plane="vertical"):
        assert pf.Pattern(DATA, geometry=geometry).voxel_size == pytest.approx(
            edges, rel=1e-6, abs=0
        )
    unsure = pf.Pattern(DATA, geometry=short)
    assert unsure.voxel_size[1:] == (None, None)
    assert unsure.geometry.lacking_for_size == ["scattering plane"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"beamline": "id99"}, "id01, id27, nanomax"),
        ({"rocking_motor": "delta"}, "one of mu, eta, phi"),
        ({"angles_deg": {"etta": 3}}, "no circle etta"),
        ({"pixel_axes": ("y-", "z+")}, "normal to each other"),
        ({"sample_axes": {"eta": "k+"}}, "x, y or z"),
        (
            {"angles_deg": {"eta": 3, "nu": 0}, "direct_beam": None},
            r"angles \(mu, phi, delta\), direct",
        ),
        (
            {
                "angles_deg": {"mu": 0, "eta": 10, "phi": 0, "nu": 0, "delta": 20},
                "rocking_motor": "phi",
                "direct_beam": "peak",
            },
            "does not move",
        ),
    ],
)
def test_what_is_wrong_or_lacking_is_named(changes, message):
    with pytest.raises(pf.InputError, match=message):
        pf.Pattern(DATA, geometry=geometry_of(0, **changes)).geometry.voxel_matrix.sum()


def spec(path, steps):
    lines = [
        "#F a",
        "#E 1",
        "#D Sat Feb 01 20:15:38 2020",
        "#O0 mu  eta  phi  nu  del  mononrj",
        "",
    ]
    for number, values in (4, [0, 1]), (5, steps):
        lines += [f"#S {number}  ascan", "#P0 0 9 30 2 20 9.0", "#N 3", "#L eta  exp1  mon"]
        lines += [*(f"{10 + x} 7 {100 + n}" for n, x in enumerate(values)), ""]
    path.write_text("\n".join(lines))
    return path


def fio(path, steps):
    lines = [
        "!",
        "! Comments",
        "!",
        "%c",
        "ascan om 10 11 39 1",
        "user p, Acquisition started at Thu Dec 12 18:00:00 2021",
        "!",
        "%p",
    ]
    lines += [f"{name} = {x}" for name, x in (CASES[6][2] | {"fmbenergy": 9000}).items()]
    lines += ["_distance = 1000", "!", "%d", " Col 1 om DOUBLE", " Col 2 mon DOUBLE"]
    path.write_text("\n".join([*lines, *(f" {30 + x} {100 + n}" for n, x in enumerate(steps)), ""]))
    return path


def nexus(path, steps):
    with h5py.File(path, "w") as file:
        for name, angle in CASES[0][2].items():
            file[f"entry/instrument/{name}/value"] = np.radians(angle + steps * (name == "eta"))
            file[f"entry/instrument/{name}/value"].attrs["units"] = "rad"
        file["entry/monitor/data"] = 100 + np.arange(len(steps))
        file["entry/instrument/beam/incident_energy"] = 9.0
        file["entry/instrument/beam/incident_energy"].attrs["units"] = "keV"
    return path


@pytest.mark.parametrize(("write", "number"), [(spec, 0), (fio, 6), (nexus, 0)])
def test_motors_energy_and_monitor_from_a_scans_file(tmp_path, write, number):
    np.save(frames := tmp_path / "a.npy", DATA)
    scan = write(tmp_path / f"a.{write.__name__}", -0.01 * np.arange(40))
    assert write is nexus or pf.describe(scan).endswith("; 40 points")
    given = {"pixel_size": PIXEL, "distance": None if write is fio else DISTANCE}
    geometry = pf.Geometry(**given, beamline=CASES[number][0], direct_beam=DIRECT_BEAM)
    settings = pf.Preparation(centre=(20, 25, 30), crop="none", geometry=geometry)
    found, expected = (
        pf.read_pattern(frames, settings, scan=scan),
        pf.Pattern(DATA, geometry=geometry_of(number)),
    )
    assert found.geometry.voxel_matrix == pytest.approx(expected.geometry.voxel_matrix, abs=1e-11)
    assert found.geometry.scattering_vector == pytest.approx(
        expected.geometry.scattering_vector, 1e-5
    )
    assert np.array_equal(found.monitor, 100 + np.arange(40))
    assert pf.read_pattern(frames, settings, scan=scan, monitor="none").monitor is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_a_spec_file_with_accents(tmp_path, encoding):
    clean, named = spec(tmp_path / "a.spec", 0.01 * np.arange(40)), pf.Geometry(beamline="id01")
    text = clean.read_text().replace("#S", "#C Zoë's Ångström\n#S")
    (other := tmp_path / "b.spec").write_text(text, encoding, newline="\r\n")
    assert pf.read_geometry(f"{other}::5", named) == pf.read_geometry(f"{clean}::5", named)


@pytest.mark.parametrize(("heading", "row"), [("frame,flux", "{},{}"), ("flux,", "{1},")])
def test_a_monitor_from_a_spreadsheet(tmp_path, heading, row):
    np.save(frames := tmp_path / "a.npy", DATA)
    flux = np.random.default_rng(0).integers(90, 110, 40)
    lines = [heading, *(row.format(*pair) for pair in enumerate(flux))]
    (path := tmp_path / "flux.csv").write_text("\n".join(lines))
    settings = pf.Preparation(centre=(20, 25, 30), crop="none")
    assert np.array_equal(pf.read_pattern(frames, settings, monitor=path).monitor, flux)


def test_scans_that_do_not_fit_and_other_monitors(tmp_path):
    np.save(frames := tmp_path / "a.npy", DATA)
    settings = pf.Preparation(centre=(20, 25, 30), geometry=pf.Geometry(beamline="ESRF ID01"))
    path = spec(tmp_path / "a.spec", 0.01 * np.arange(40) ** 1.5)
    with pytest.raises(pf.InputError, match="2 points, but the pattern 40 frames"):
        pf.read_pattern(frames, settings, scan=f"{path}::4")
    with pytest.raises(pf.InputError, match="4.1, 5.1"):
        pf.read_geometry(path)
    with pytest.raises(pf.InputError, match="uneven"):
        pf.read_geometry(f"{path}::5", settings.geometry)
    np.savetxt(tmp_path / "flux.txt", np.full(40, 7), header="flux")
    np.savez(tmp_path / "flux.npz", ring=np.full(40, 7))
    for monitor in "exp1", f"{path}::exp1", tmp_path / "flux.txt", f"{tmp_path}/flux.npz::ring":
        assert set(pf.read_pattern(frames, settings, scan=path, monitor=monitor).monitor) == {7}


def test_the_public_scan(data):
    """Against xrayutilities, on the axes and motors that cohere-beamlines states."""
    given = pf.Geometry(direct_beam=(256, 256))
    found = pf.read_geometry(f"{data}/diffraction/aps34idc.spec::54", given)
    sample, detector, pixels = AXES["34idc"]
    convert = xu.QConversion([*sample.values()], [*detector.values()], (0, 0, 1), en=9000)
    convert.init_area(*pixels, 256, 256, 26, 31, distance=0.5, pwidth1=55e-6, pwidth2=55e-6)
    expected = np.array(convert.area(-0.18, 90, -5, 32.174, 12.6346))[:, 25, 30]
    q = pf.Pattern(DATA, geometry=found).geometry.scattering_vector
    assert 1e-10 * q == pytest.approx(expected, abs=1e-5)
    assert np.ptp(pf.read_pattern(data / "specimens/3d_flux_drop.npz").monitor) > 0.3
