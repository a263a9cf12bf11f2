"""A run that is continued 600 times: python -m validation.chains [LINKS]"""

import json
import sys
import warnings
from typing import Any

import xarray as xr

import meanfield_pde as mf
from validation.reference.meshes import breaks_for
from validation.reference.solution import true_error
from validation.reference.spectral import galerkin

LINK, TOL = 0.5, 1e-3
PROBLEM = mf.Problem(
    tau=0.01,
    score="-x^3",
    sources=[{"beta": 0}],
    prior={"sparsity": [0.3]},
    regularizer={"kind": "l1", "strength": 0.1},
    initial={"overlap": [[0.6]]},
)


def chain(count: int) -> list[xr.Dataset]:
    links: list[xr.Dataset] = []
    for i in range(1, count + 1):
        links.append(mf.solve(PROBLEM, [i * LINK], tol=TOL, start=links[-1] if links else None))
    return links


def depth(value: Any) -> int:
    parts = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(depth, parts), default=0) if isinstance(parts, list) else 0


def main(count: int = 600) -> None:
    with warnings.catch_warnings(record=True, action="always") as caught:
        links = chain(count)
    joined, keys = mf.join(links), PROBLEM.to_dict()
    reference = galerkin(keys, joined.time.values, joined.edge.values, breaks_for(keys), 8)
    error, depths = true_error(joined, reference), [depth(json.loads(r.settings)) for r in links]
    print(
        f"{count} links, {len(caught)} warnings. The true error is at most {error.max():.1e}, and "
        f"{(error / joined.error.values).max():.2f} of the reported one. The last settings have "
        f"depth {depths[-1]} and {len(links[-1].settings):,} characters."
    )
    assert (error <= joined.error.values).all()
    assert 50 * len(caught) <= count
    assert depths[-1] == depths[2]


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
