"""Animations: their size, titles and formats."""

import base64
import json
import pickle
import shutil
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image, ImageSequence

import meanfield_pde as mf
from meanfield_pde.plot._animation import _time_labels

STORED = Path(__file__).parents[1] / "data" / "format-1"

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")


@pytest.fixture(scope="module")
def pde():
    return mf.load(STORED / "solve.nc")


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frames(file):
    with Image.open(file) as gif:
        return [np.asarray(frame.convert("L"), int) for frame in ImageSequence.Iterator(gif)]


@pytest.mark.parametrize(
    ("times", "labels"),
    [
        (np.linspace(0, 100, 4), "0 33 67 100"),
        (np.linspace(0, 10, 4), "0.0 3.3 6.7 10.0"),
        (np.linspace(0, 25, 3), "0.0 12.5 25.0"),
        (np.linspace(0, 0.3, 4), "0.0 0.1 0.2 0.3"),
        (np.linspace(1000, 1000.1, 4), "1000.000 1000.033 1000.067 1000.100"),
        (np.geomspace(0.01, 1000, 4), "0.01 0.46 22 1000"),
    ],
)
def test_times_are_round_and_distinct(times, labels):
    assert _time_labels(times) == labels.split()


def test_only_the_digits_move_when_the_density_stands_still(pde):
    still = pde.isel(time=[0, 0]).assign_coords(time=[0, 1000 / 3])
    first, second = frames(mf.plot.animation(still, path="a.gif", size=(4, 2.5)))
    assert first.shape == (250, 400)
    rows, columns = np.nonzero(abs(first - second) > 60)
    assert rows.max() < 30
    assert np.ptp(columns) < 35  # three digits, and not the "t =" before them


def test_the_view_holds_a_peak_that_comes_late(pde):
    growing = pde.isel(time=[0, 0]).assign_coords(time=[0, 1])
    growing["marginal"] = growing.marginal * (1 + 9 * growing.time)
    first, second = frames(mf.plot.animation(growing, path="a.gif"))
    changed = np.flatnonzero((abs(first - second)[:, 150:] > 60).any(axis=1))
    assert 35 < changed.min() < 55  # 5% below the top of the axes


def test_the_result_is_a_path_that_plays(pde):
    path = mf.plot.animation(pde, path="a.GIF")
    assert path == Path("a.GIF") == pickle.loads(pickle.dumps(path))
    assert base64.b64encode(path.read_bytes()).decode() in path._repr_html_()
    assert path.parent._repr_html_() is path.with_name("other.gif")._repr_html_() is None


@needs_ffmpeg
def test_an_mp4_has_a_frame_for_each_time_in_a_form_that_browsers_play(pde):
    path = mf.plot.animation(pde, path="a.mp4", fps=5, size=(3.005, 2))  # an odd count of pixels
    probe = ["ffprobe", "-v", "error", "-show_streams", "-of", "json", path]
    (video,) = json.loads(subprocess.check_output(probe))["streams"]
    names = "codec_name", "pix_fmt", "width", "height", "nb_frames", "r_frame_rate"
    assert [video[name] for name in names] == ["h264", "yuv420p", 600, 400, "2", "5/1"]
    assert path._repr_html_().startswith("<video")


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("no-such-program", "install it .* or give a name that ends in .gif"),
        pytest.param(
            "false",
            "ffmpeg could not write",
            marks=pytest.mark.skipif(not shutil.which("false"), reason="needs a failing program"),
        ),
    ],
)
def test_without_a_working_ffmpeg_the_old_file_stays(pde, program, words):
    Path("a.mp4").write_text("precious")
    with (
        plt.rc_context({"animation.ffmpeg_path": program}),
        pytest.raises(mf.InputError, match=words),
    ):
        mf.plot.animation(pde, path="a.mp4")
    assert {file.name: file.read_text() for file in Path().iterdir()} == {"a.mp4": "precious"}


@pytest.mark.parametrize("size", [5, (5, 4, 3), (800, 600), (0, 4), (5, np.nan), "5,4"])
def test_a_bad_size_is_refused(pde, size):
    with pytest.raises(mf.InputError, match=r"^size"):
        mf.plot.animation(pde, path="a.gif", size=size)


def test_another_ending_is_refused(pde):
    with pytest.raises(mf.InputError, match=r"\.gif or \.mp4"):
        mf.plot.animation(pde, path="a.avi")


@pytest.mark.skipif(not (shutil.which("latex") and shutil.which("dvipng")), reason="needs LaTeX")
def test_titles_are_valid_in_latex(pde):
    with plt.rc_context({"text.usetex": True}):
        path = mf.plot.animation(pde, path="a.gif", size=(3, 2), title="τ_1 & 5%")
    assert len(frames(path)) == 2
