#!/usr/bin/env bash
# Installs the pinned Python environment in the tools cache if it is missing, and prints its python.
set -euo pipefail
tools="$(cd "$(dirname "$0")" && pwd)"
. "$tools/environment.sh"

python_version=3.11
torch_version=2.12.1
requirements="$tools/python-requirements.txt"
pins=$({ echo "$python_version $torch_version"; grep -v '^#' "$requirements"; } | cksum | cut -d' ' -f1)

install() {
	echo "Installing PyTorch $torch_version and the trainer's libraries in $cache (once, about 4 minutes)"
	if command -v micromamba >/dev/null; then
		micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge \
			"python=$python_version" "pytorch-cpu=$torch_version" "$(grep '^numpy==' "$requirements")" pip
	elif python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
		echo "Without micromamba, PyTorch comes from PyPI, whose Linux build includes several GB of CUDA"
		python3 -m venv "$1"
	else
		echo "The trainer's tests need micromamba, or Python 3.11 or later as python3"
		exit 1
	fi
	"$1/bin/python" -m pip install --quiet --root-user-action=ignore "torch==$torch_version" --requirement "$requirements"
}

install_once "$cache/python-$pins"
echo "$cache/python-$pins/bin/python"
