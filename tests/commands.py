"""Run `sepfit` and `sepreplay` commands in the test process."""

import shlex

from typer.testing import CliRunner

from sepfit.cli.app import app as sepfit_app
from sepreplay.cli.app import app as sepreplay_app

PROGRAMS = {"sepfit": sepfit_app, "sepreplay": sepreplay_app}


def run_command(command, status=0):
    program, *arguments = shlex.split(command, comments=True)
    result = CliRunner().invoke(PROGRAMS[program], arguments, catch_exceptions=False)
    assert result.exit_code == status, f"{command}\n{result.stderr}"
    return result
