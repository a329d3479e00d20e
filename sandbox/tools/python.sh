#!/usr/bin/env bash
# Installs the pinned Python environment in the tools cache if it is missing, and prints its python.
set -euo pipefail

python_version=3.11
torch_version=2.12.1
requirements="$(cd "$(dirname "$0")" && pwd)/python-requirements.txt"
cache="${GPU_PLATFORM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/gke-gpu-platform}"
pins=$({ echo "$python_version $torch_version"; grep -v '^#' "$requirements"; } | cksum | cut -d' ' -f1)

# An environment holds its own path, so it can't be built aside and moved. Each attempt gets a
# folder of its own, and the link appears last: a killed or parallel install leaves nothing half-made in use.
link="$cache/python-$pins"

install() {
	echo "Installing PyTorch $torch_version and the trainer's libraries in $cache (once, about 4 minutes)"
	mkdir -p "$cache"
	attempt=$(mktemp -d "$link.XXXXXX")
	trap 'rm -rf "$attempt"' EXIT
	trap 'exit 130' INT TERM
	if command -v micromamba >/dev/null; then
		micromamba create --yes --quiet --prefix "$attempt/env" --override-channels --channel conda-forge \
			"python=$python_version" "pytorch-cpu=$torch_version" "$(grep '^numpy==' "$requirements")" pip
	elif python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
		echo "Without micromamba, PyTorch comes from PyPI, whose Linux build includes several GB of CUDA"
		python3 -m venv "$attempt/env"
	else
		echo "The trainer's tests need micromamba, or Python 3.11 or later as python3"
		exit 1
	fi
	"$attempt/env/bin/python" -m pip install --quiet --root-user-action=ignore \
		"torch==$torch_version" --requirement "$requirements"
	if [ ! -x "$link/bin/python" ]; then
		trap - EXIT
		ln -sfn "$attempt/env" "$link"
	fi
}

[ -x "$link/bin/python" ] || install >&2
echo "$link/bin/python"
