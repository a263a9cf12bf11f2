"""Options that are given more than once."""

from pathlib import Path

import click
import pytest

import meanfield_pde as mf
from meanfield_pde.cli import main
from tests.cli.commands import PLAIN, run


@pytest.mark.parametrize("name", main.commands)
def test_no_option_drops_a_value(name):
    command = main.get_command(click.Context(main), name)
    for declared, option in zip(main.commands[name].params, command.params, strict=True):
        if isinstance(option, click.Argument) or option.is_flag or declared.multiple:
            continue
        values = getattr(option.type, "choices", "12")[:2]
        given, context = [(v,) * 2 if option.nargs == 2 else v for v in values], click.Context(main)
        if option.metavar in ("LIST", "PAIRS"):
            assert option.process_value(context, given) == [1, 2]
        else:
            with pytest.raises(click.BadParameter, match="give it once"):
                option.process_value(context, given)


@pytest.mark.parametrize("earlier", ["TAU=0.1", "tau.0=0.1"])
def test_no_change_is_undone_by_a_later_one(earlier):
    assert "'--set'" in run(f"overlap p.toml --set {earlier} --set tau=0.2", 2).stderr


def test_lists_add_up_and_one_value_may_be_said_twice():
    Path("p.toml").write_text(PLAIN)
    run("overlap p.toml --times 0,1 --times 1:3:3 -o a.nc --output a.nc")
    assert mf.load("a.nc").time.values.tolist() == [0, 1, 2, 3]
    assert "b.nc and c.nc: give it once" in run("overlap p.toml -o b.nc -o c.nc", 2).stderr
