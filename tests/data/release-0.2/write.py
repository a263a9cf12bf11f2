"""How the files beside this one were written, by release 0.2.0 (commit bcee35e).

They record that release, so an existing file is never changed.
"""

import json
import lzma
import tempfile
from pathlib import Path

import meanfield_pde as mf
from tests.release import surface

FOLDER = Path(__file__).parent
FIRST_RELEASE = FOLDER.with_name("release-0.1")


def offered():
    results = {name: call() for name, call in surface.RESULTS.items()}
    return {
        "calls": surface.calls(),
        "errors": surface.errors(),
        "attributes": surface.attributes(),
        "keys": surface.keys(),
        "commands": surface.commands(),
        "layouts": {name: surface.layout(result) for name, result in results.items()},
        "seeds": results["sweep"].seed.values.tolist(),
    }


def continued():
    """Return later stages of results of release 0.1."""
    first, on_atoms = (mf.load(FIRST_RELEASE / f"{name}.nc") for name in ("solve", "reduced-solve"))
    second = mf.solve(mf.load_problem(first), [101], start=first, tol=0.01)
    return {
        "second-stage": second,
        "third-stage": mf.solve(mf.load_problem(first), [102], start=second, tol=0.01),
        "on-atoms": mf.solve(mf.load_problem(on_atoms), [0.6], bins=8, start=on_atoms, tol=0.03),
    }


if __name__ == "__main__" and not (FOLDER / "surface.json").exists():
    sections = [
        f'"{section}": {{\n'
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(v)}" for key, v in table.items())
        + "\n}"
        if isinstance(table, dict)
        else f'"{section}": {json.dumps(table)}'
        for section, table in offered().items()
    ]
    (FOLDER / "surface.json").write_text("{\n" + ",\n".join(sections) + "\n}\n")
    for name, result in continued().items():
        with tempfile.TemporaryDirectory() as folder:
            mf.save(result, plain := Path(folder) / "result.nc")
            (FOLDER / f"{name}.nc.xz").write_bytes(lzma.compress(plain.read_bytes()))
