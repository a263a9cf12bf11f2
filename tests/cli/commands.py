"""A small problem file, and a way to run the commands on it."""

import shlex

from click.testing import CliRunner

from meanfield_pde.cli import main

PLAIN = """
tau = 0.04
score = "-x^3"
sources = [{ beta = 1.0 }]
prior = { sparsity = [0.5] }
initial = { overlap = [[0.6]] }
output = { times = [1, 2] }
"""
UNDER_L1 = PLAIN + 'regularizer = { kind = "l1", strength = 0.1 }\n'


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
