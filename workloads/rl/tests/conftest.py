import runpy
import shutil

import pytest

from agents import SOURCE


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    """Downloaded once, by the agent's own code, which also makes Gymnasium importable here."""
    folder = tmp_path_factory.mktemp("libraries")
    runpy.run_path(SOURCE / "libraries.py")["install"](folder / "wheels", folder / "installed")
    return folder / "wheels"


@pytest.fixture
def home(tmp_path, wheels):
    shutil.copytree(wheels, tmp_path / "rl" / "wheels")
    return tmp_path / "rl"
