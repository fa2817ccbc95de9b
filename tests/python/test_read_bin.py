"""A headerless .bin has the width that its values show, or is refused."""

import numpy as np
import pytest

from plait.io import read_points


def read(folder, rows, name="a.bin", **options):
    np.asarray(rows, "<f4").tofile(folder / name)
    return read_points(folder / name, **options)


def room(count, width):
    """Shuffled points, then an intensity, an intensity and a ring, or a colour and a label."""
    chance = np.random.default_rng(0)
    intensity, ring = chance.random(count), chance.integers(0, 32, count)
    colour = [*chance.integers(0, 256, (3, count))]
    rest = {3: [], 4: [intensity], 5: [intensity, ring], 6: colour, 7: [*colour, ring]}[width]
    points = chance.uniform([-20, -8, -2], [20, 8, 1], (count, 3))
    return np.column_stack([points, *rest]).astype(np.float32)


@pytest.mark.parametrize("name", ["a.bin", "a.pcd.bin"])
@pytest.mark.parametrize("count", [240, 60_000])
@pytest.mark.parametrize("width", [3, 4, 5, 6, 7])
def test_the_width_is_told_from_the_values(tmp_path, width, count, name):
    rows = room(count, width)
    rows[::50, :3] = np.nan
    points, fields = read(tmp_path, rows, name)
    np.testing.assert_array_equal(points, rows[:, :3])
    assert [*fields] == [str(column) for column in range(3, width)]


@pytest.mark.parametrize(("name", "width"), [("kitti.bin", 4), ("nuscenes.pcd.bin", 5)])
def test_real_scans_need_no_option_however_small(data, tmp_path, name, width):
    scan = np.fromfile(data / "clouds" / name, "<f4").reshape(-1, width)
    chance = np.random.default_rng(0)
    for count in [1, 2, 3, 6, 12, 30, 60, 240, 1200] * 10:
        first = chance.integers(len(scan) - count)
        for rows in (scan[first : first + count], chance.choice(scan, count)):
            np.testing.assert_array_equal(read(tmp_path, rows, name).points, rows[:, :3])


@pytest.mark.parametrize(
    ("name", "width"), [("kitti.bin", 4), ("nuscenes.pcd.bin", 5), ("indoor_scannet.bin", 6)]
)
def test_real_scans_under_a_plain_name_and_without_columns(data, tmp_path, name, width):
    scan = np.fromfile(data / "clouds" / name, "<f4").reshape(-1, width)[:34_680]
    for rows in (scan, scan[:, :3], scan[:, :4]):
        np.testing.assert_array_equal(read(tmp_path, rows).points, rows[:, :3])


def test_values_that_show_nothing_have_the_usual_width(tmp_path):
    chance = np.random.default_rng(0)
    for values in (np.zeros(240), np.arange(240), *chance.random((50, 240))):
        assert len(read(tmp_path, values).points) == 60
        assert len(read(tmp_path, values, "a.pcd.bin").points) == 48


def test_lasers_that_fire_in_turn_do_not_double_the_width(tmp_path):
    rows = room(6000, 4)
    rows[::2, 2] = abs(rows[::2, 2])
    assert len(read(tmp_path, rows).points) == 6000


def test_coloured_points_far_from_the_origin(tmp_path):
    rows = room(2000, 6) + np.array([500_000, 5_400_000, 800, 0, 300, 600])
    assert len(read(tmp_path, rows).points) == 2000


def test_a_truncated_scan_is_not_given_a_width_that_fits(tmp_path):
    with pytest.raises(ValueError, match="not whole rows of 5 float32"):
        read(tmp_path, room(1000, 5).ravel()[:-8])


def test_an_ambiguous_width_is_asked_for(tmp_path):
    rows = np.random.default_rng(0).random((2000, 6)) + np.array([0, 2, 4, 0, 2, 6])
    with pytest.raises(ValueError, match="3 or 6 columns.*--columns"):
        read(tmp_path, rows)
    assert len(read(tmp_path, rows, columns=6).points) == 2000


@pytest.mark.parametrize("dtype", ["<f8", ">f4"])
@pytest.mark.parametrize("width", [3, 4])
def test_other_numbers_than_float32_are_refused(tmp_path, width, dtype):
    room(1200, width).astype(dtype).tofile(tmp_path / "a.bin")
    with pytest.raises(ValueError, match="may be float64"):
        read_points(tmp_path / "a.bin")
