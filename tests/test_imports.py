"""No files import one another in a circle. `make lint` checks the layers."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def in_order_of_import(package):
    """grimp counts the imports inside functions and under TYPE_CHECKING too."""
    graph = grimp.build_graph(package, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    return list(TopologicalSorter(imports).static_order())


def test_the_package_has_no_circle():
    order = in_order_of_import("meanfield_pde")
    assert order.index("meanfield_pde.model.problem") < order.index("meanfield_pde.cli")


@pytest.mark.parametrize("guard", ["def late():", "if TYPE_CHECKING:"])
def test_a_hidden_circle_would_be_found(tmp_path, monkeypatch, guard):
    (package := tmp_path / "circular").mkdir()
    (package / "__init__.py").touch()
    (package / "first.py").write_text("import circular.second\n")
    (package / "second.py").write_text(f"{guard}\n    import circular.first\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CycleError):
        in_order_of_import("circular")
