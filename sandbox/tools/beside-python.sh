#!/bin/sh
# Runs a command while Python installs, which is mostly a download.
set -eu

# Simulated pods need no Python. A cluster that exists has made its choice, and its kubelet installs Python if it has to.
if echo "${SANDBOX_PODS:-}" | grep -qi simulated || [ -n "$(ls -A .sandbox/clusters 2>/dev/null)" ]; then
	exec "$@"
fi

"$(dirname "$0")/python.sh" >/dev/null &
python_install=$!
# A background job ignores Ctrl-C.
trap 'kill "$python_install" 2>/dev/null || true' EXIT
trap 'exit 130' INT TERM
"$@"
wait "$python_install"
trap - EXIT
