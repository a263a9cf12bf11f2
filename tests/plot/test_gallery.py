"""The gallery's page and its script have the same pictures."""

import re
import runpy

import numpy as np
from PIL import Image


def test_the_script_draws_what_the_page_shows(pytestconfig, tmp_path):
    root = pytestconfig.rootpath
    script = runpy.run_path(str(root / "examples" / "gallery.py"))
    shown = re.findall(r"images/gallery-(\w+)\.png", (root / "docs" / "gallery.md").read_text())
    assert shown == list(script["PICTURES"])
    with Image.open(script["save"]("history", tmp_path)) as picture:
        assert np.asarray(picture.convert("L")).std() > 10
