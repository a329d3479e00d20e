# Sourced by the scripts that install a pinned Python environment in the tools cache.

cache="${GPU_PLATFORM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/gke-gpu-platform}"

# install_once LINK calls the script's own function `install PREFIX`, unless LINK already leads to an environment.
# An environment holds its own path, so it can't be built aside and moved. Each attempt gets a
# folder of its own, and the link appears last: a killed or parallel install leaves nothing half-made in use.
install_once() {
	[ ! -x "$1/bin/python" ] || return 0
	mkdir -p "$cache"
	attempt=$(mktemp -d "$1.XXXXXX")
	trap 'rm -rf "$attempt"' EXIT
	trap 'exit 130' INT TERM
	install "$attempt/env" >&2
	if [ ! -x "$1/bin/python" ]; then
		trap - EXIT
		ln -sfn "$attempt/env" "$1"
	fi
}
