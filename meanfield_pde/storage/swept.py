"""What a result records of the sweep that made it."""

import xarray as xr

from meanfield_pde.storage.layout import RUN_KINDS, stored_settings


def swept_keys(result: xr.Dataset) -> list[str]:
    """The keys of the sweep that this result is, or measures. Empty for any other dataset."""
    kind = result.attrs.get("kind")
    if kind not in ("sweep", "recovery"):
        return []
    settings = stored_settings(result)
    return list((settings if kind == "sweep" else settings["result"]["settings"]).get("grid", ()))


def open_keys(result: xr.Dataset) -> list[str]:
    """Those of them along which it still has points to choose from."""
    return [key for key in swept_keys(result) if key in result.dims]


def runs_from(result: xr.Dataset) -> str | None:
    """The call whose runs this result holds or measures, through any sweep and `recovery`."""
    if (kind := result.attrs.get("kind")) in RUN_KINDS:
        return str(kind)
    if "runs_from" not in result:
        return result.attrs.get("runs_from")
    kinds = sorted({*result["runs_from"].values.ravel().tolist()} - {""})  # the points differ
    return " or ".join(kinds) or None
