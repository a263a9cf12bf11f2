"""Options that are given more than once, of which click would keep only the last.

Those that the help shows as a list add up. Any other is refused unless its values are the same.
"""

from copy import copy
from typing import Any

import click

_LISTS = ("LIST", "PAIRS")


def taking_repeats(command: click.Command) -> click.Command:
    """Return a copy of the command whose options all see each of their values."""
    command = copy(command)
    command.params = [_taking_repeats(p) if _keeps_one_value(p) else p for p in command.params]
    return command


def _keeps_one_value(parameter: click.Parameter) -> bool:
    return isinstance(parameter, click.Option) and not (parameter.multiple or parameter.is_flag)


def _taking_repeats(option: click.Parameter) -> click.Parameter:
    def merged(context: click.Context, _: click.Parameter, given: tuple[Any, ...]) -> Any:
        parse = option.callback or (lambda _, __, value: value)
        first, *others = (parse(context, option, value) for value in given or [None])
        for other in others:
            if option.metavar in _LISTS:
                first = first + [entry for entry in other if entry not in first]
            elif other != first:
                values = " and ".join(map(str, given))
                raise click.BadParameter(f"it takes one value, and got {values}: give it once.")
        return first

    repeatable = copy(option)
    repeatable.multiple, repeatable.callback = True, merged
    if isinstance(option.default, str | int | float):
        repeatable.default = (option.default,)
    return repeatable
