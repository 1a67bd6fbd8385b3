"""`--verbose`, which reports of faults are asked to use."""

import pytest

from bidsgate.api.commands import COMMANDS
from bidsgate.cli import main, subcommands
from bidsgate.console import start_logging


@pytest.fixture(autouse=True)
def _quiet_again():
    yield
    start_logging()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_it(name):
    assert "--verbose" in subcommands.build_parser(COMMANDS[name]).format_help()


@pytest.mark.parametrize("before", [True, False])
def test_it_gives_the_versions_and_the_traceback(before, tmp_path, capsys):
    words = ["compare", str(tmp_path / "a.json"), str(tmp_path / "b.json")]
    assert main(words) == 66
    assert "Traceback" not in capsys.readouterr().err
    assert main(["--verbose", *words] if before else [*words, "-v"]) == 66
    said = capsys.readouterr().err
    assert "Traceback" in said
    assert "nibabel " in said
