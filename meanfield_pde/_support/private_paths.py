"""Text without the folders of the user's machine, for a result that may be shared."""

import re
from pathlib import Path

# From the root or a drive, to the last separator. "1/2", "(a)/b" and "https://a/b" are no paths.
_ROOT = r"(?:/|[A-Za-z]:[\\/]|\\\\)"
_QUOTED = re.compile(rf"""(?<=['"]){_ROOT}[^'"\n]*(?<=[\\/])(?=[^'"\n]+['"])""")
_BARE = re.compile(rf"""(?:^|(?<=[\s(\[=,])){_ROOT}(?!\s)[^\s'"]*(?<=[\\/])(?=[^\s\\/])""")


def without_folders(text: str) -> str:
    """Return the text with each absolute path cut to its last name."""
    # Outside quotes, only a known folder shows that a space does not end the path.
    for folder in str(Path.cwd()), str(Path("~").expanduser()):
        text = text.replace(folder, folder.replace(" ", "_"))
    return _BARE.sub("", _QUOTED.sub("", text))
