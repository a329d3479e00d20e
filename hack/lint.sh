#!/bin/sh
# Lints the Go modules named as arguments, the Python and the workflows, and checks generated files.
set -eu
cache=${GPU_PLATFORM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/gke-gpu-platform}

# Prints the path of the linter $1 at version $2, from conda-forge or else from the Go package $3.
linter() {
	dir=$cache/$1-$2
	if [ ! -d "$dir" ]; then
		echo "Installing $1 $2 into $cache (once)" >&2
		mkdir -p "$cache"
		scratch=$(mktemp -d "$dir.XXXXXX")
		if command -v micromamba >/dev/null; then
			micromamba create --yes --quiet --prefix "$scratch/new" --override-channels --channel conda-forge "$1=$2" >&2
		else
			GOBIN=$scratch/new/bin go install "$3@v$2"
		fi
		mv -T "$scratch/new" "$dir" || [ -d "$dir" ]
		rm -rf "$scratch"
	fi
	echo "$dir/bin/$1"
}

checksums() {
	find . \( -name .git -o -name .sandbox -o -name bin -o -name dist \) -prune -o \
		-type f \( -name '*.go' -o -name '*.yaml' -o -name '*.json' -o -name '*.md' \) -exec cksum {} + | sort -k 3
}

golangci_lint=$(linter golangci-lint 2.12.2 github.com/golangci/golangci-lint/v2/cmd/golangci-lint)
actionlint=$(linter actionlint 1.7.12 github.com/rhysd/actionlint/cmd/actionlint)
python=$(sandbox/tools/python.sh)

for module in "$@"; do
	echo "golangci-lint in $module"
	(cd "$module" && "$golangci_lint" run ./...) || exit
done

# These files belong to no package of those modules.
for file in sandbox/*/testdata/*/main.go sandbox/tools/kubernetes/yamlkinds/kinds.go; do
	"$golangci_lint" run "$file"
done

echo "ruff and mypy"
"$python" -m ruff check .
"$python" -m ruff format --check .
"$python" -m mypy

echo "actionlint"
"$actionlint" .github/workflows/*.yml examples/github/*.yml

echo "generated files"
before=$(mktemp)
trap 'rm -f "$before"' EXIT
checksums >"$before"
make -s generate
if ! checksums | diff "$before" -; then
	echo "The files above were out of date, and have been generated again; commit them." >&2
	exit 1
fi
