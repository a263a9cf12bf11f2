"""A figure's frames as a GIF or an MP4."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.animation import FFMpegWriter
from matplotlib.figure import Figure
from PIL import Image

from meanfield_pde._support.checks import refusal
from meanfield_pde._support.files import replacing
from meanfield_pde.errors import InputError

_SLOWEST, _FASTEST_GIF, _FASTEST_MP4 = 1 / 60, 50, 240  # in frames a second
GIF_DPI, _MP4_DPI = 100, 200


def check_format(file: Path) -> None:
    if file.suffix.lower() not in (".gif", ".mp4"):
        raise refusal("path", str(file), "give a name that ends in .gif or .mp4")
    if file.suffix.lower() == ".mp4" and not FFMpegWriter.isAvailable():
        raise refusal(
            "path",
            str(file),
            "an MP4 needs the program ffmpeg; install it (apt, brew or conda install ffmpeg), "
            "or give a name that ends in .gif",
        )


def write_gif(figure: Figure, frames: Iterable[object], file: Path, fps: float) -> None:
    screen: Any = figure.canvas
    images = []
    for _ in frames:
        screen.draw()
        images.append(Image.fromarray(np.asarray(screen.buffer_rgba())).convert("RGB").quantize())
    milliseconds = round(1000 / np.clip(fps, _SLOWEST, _FASTEST_GIF))
    with replacing(file) as gif:
        images[0].save(
            gif, "GIF", save_all=True, append_images=images[1:], duration=milliseconds, loop=0
        )


def write_mp4(figure: Figure, frames: Iterable[object], file: Path, fps: float) -> None:
    rate: Any = float(np.clip(fps, _SLOWEST, _FASTEST_MP4))
    writer = FFMpegWriter(rate, codec="h264")
    # ffmpeg seeks in a file of its own, which it would leave half written if it failed.
    with replacing(file) as mp4, tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "draft.mp4")
        try:
            with writer.saving(figure, draft, _MP4_DPI):
                for _ in frames:
                    writer.grab_frame(transparent=False)  # a video has no transparency
        except subprocess.CalledProcessError as error:
            raise InputError(
                f"ffmpeg could not write {file} ({error.stderr.strip()[-300:]}): install one "
                "that has an H.264 encoder, or give a name that ends in .gif."
            ) from None
        with draft.open("rb") as video:
            shutil.copyfileobj(video, mp4)
