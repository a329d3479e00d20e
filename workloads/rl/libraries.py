"""Installs the libraries that the image lacks. Their wheels stay on the volume, so a restart needs no network."""

import subprocess
import sys
from pathlib import Path

REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def pip(*arguments: str | Path) -> str:
    """Returns pip's error, or "" if it succeeded. It checks each wheel's hash, wherever the wheel comes from."""
    options = ["--quiet", "--no-cache-dir", "--disable-pip-version-check", "--no-deps", "--require-hashes"]
    command = [sys.executable, "-m", "pip", *arguments, *options, "--requirement", REQUIREMENTS]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


def install(wheels: Path, target: Path) -> None:
    from_wheels = ("install", "--no-index", "--find-links", wheels, "--no-compile", "--upgrade", "--target", target)
    if pip(*from_wheels) and (error := pip("download", "--dest", wheels) or pip(*from_wheels)):
        sys.exit(
            f"{error}\nThe agent's libraries could not be installed. Without the internet, set PIP_INDEX_URL in "
            f"rl.env, or put the wheels that workloads/rl/requirements.txt names in {wheels}"
        )
    sys.path.insert(0, str(target))
