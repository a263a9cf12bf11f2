"""Figures as files, and in a window."""

from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from meanfield_pde.cli.outputs import rendered, show_and_close


def test_a_picture_holds_no_view_of_its_buffer(monkeypatch):
    """Python 3.14 prints the BufferError that closing such a buffer raises."""
    figure, buffers = Figure(), []

    def savefig(buffer, **_):
        buffers.append(buffer)
        buffer.write(b"picture")

    monkeypatch.setattr(figure, "savefig", savefig)
    contents = rendered({Path("a.png"): figure})
    buffers[0].close()
    assert contents[Path("a.png")] == b"picture"


def test_a_window_says_how_to_go_on(monkeypatch, capsys):
    figure = plt.figure()
    monkeypatch.setattr(figure.canvas, "required_interactive_framework", "tk")
    monkeypatch.setattr(plt, "show", lambda: print("shown"))
    show_and_close([figure], show=True)
    assert capsys.readouterr().out == "Close the window to finish.\nshown\n"
    assert not plt.fignum_exists(figure.number)
