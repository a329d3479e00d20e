#!/bin/sh
# Installs the proxies that the gateway is measured against, if they are missing, and prints the folder that has both programs.
set -eu
nginx=1.31.1 litellm=1.108.22
dir=${GPU_PLATFORM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/gke-gpu-platform}/peers-$nginx-$litellm
if [ ! -e "$dir/whole" ]; then
	echo "Installing nginx $nginx and LiteLLM $litellm into $dir (once)"
	rm -rf "$dir"
	micromamba create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "nginx=$nginx" python=3.12 pip
	"$dir/bin/python" -m pip install --quiet --root-user-action=ignore "litellm[proxy]==$litellm"
	touch "$dir/whole"
fi >&2
echo "$dir/bin"
