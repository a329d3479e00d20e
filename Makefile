# The same as GoEnv in sandbox/toolchain, so that each package is compiled once for everything.
export CGO_ENABLED := 0
export GOFLAGS := -buildvcs=false -trimpath '-gcflags=all=-l -dwarf=false' -gcflags=std=-dwarf=false '-toolexec=env GOGC=400 GOMEMLIMIT=3GiB'

PYTHON = "$$(sandbox/tools/python.sh)"

.PHONY: help up env down doctor gpuctl status json verify test e2e lint generate bench dist check-data tools bin/sandbox
.NOTPARALLEL:

help: ## this list
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 12

up: ## install what is missing, run `pulumi up` on the local sandbox, and show what its pods do
	@sandbox/tools/beside-python.sh $(MAKE) --no-print-directory tools bin/sandbox
	@bin/sandbox up

env: bin/sandbox ## eval "$(make -s env)" points this shell's pulumi and kubectl at the sandbox
	@bin/sandbox env

down: bin/sandbox ## destroy the sandbox's stacks and stop its processes
	@bin/sandbox down

doctor: ## [STACK=name]: check that a real Google Cloud project is ready for the stack; it changes nothing
	@go run ./cmd/doctor --stack "$$STACK"

gpuctl: ## build bin/gpuctl, the program for members and administrators
	@go build -o bin/gpuctl ./cmd/gpuctl

status: json gpuctl ## [-o json]: what the cluster that kubectl points at runs and costs now
	@bin/gpuctl status -o $(or $(output),json)

# To make, `-o json` means "do not make the target json". So the output is JSON unless this target has been made.
json:
	@$(eval output := text)

verify: gpuctl ## [TIMEOUT=30m]: wait until the stack that kubectl points at works, or say why it does not
	@bin/gpuctl verify $${TIMEOUT:+--timeout "$$TIMEOUT"}

# `make lint` vets, which takes long over the Google SDK. The race detector needs a C compiler.
test: ## [RACE=1]: every test that needs only Go
	go test -vet=off ./...
	$(if $(RACE),CGO_ENABLED=1 go test -vet=off -race ./internal/operator/... ./internal/gateway/... ./internal/openaiapi)
	go test -C sandbox -vet=off ./...

# With QUICK=1, as in CI, e2e leaves out the slowest tests: the chaos, a second kind of Kueue, changes on real pods, and the longest trainings.
ifdef QUICK
LEFT_OUT_GO := -skip 'Nightly|Chaos|WithItsOwnKueue|TestDayTwoOnRealPods|TestRealPods/(examples|borrowed)'
LEFT_OUT_PYTHON := $(addprefix --ignore=,$(addprefix trainer/tests/test_,compare.py other_models.py rewards.py sharding.py trackers.py) workloads/rl/tests/test_learning.py)
endif

# The tests on the sandbox often wait for a timer, so two packages run at once, and the Python tests beside them.
# PyTorch gets one thread there, since its threads spin while they wait for a core.
e2e: tools ## [QUICK=1]: the tests on the sandbox, and those of the trainer, the RL agent and the LLM's launcher
	@python=$(PYTHON) || exit; OMP_NUM_THREADS=1 "$$python" -m pytest $(LEFT_OUT_PYTHON) & pytest=$$!; \
	go test -C sandbox -tags e2e -vet=off -count=1 -p 2 -timeout 90m $(LEFT_OUT_GO) ./...; go_result=$$?; \
	wait $$pytest && exit $$go_result

lint: ## linters, and a check that generated files are current
	@hack/lint.sh . sandbox examples/own-resources

generate: ## rewrite the generated files
	go generate ./...

# Each part runs even after another has missed a target. The gateway is compiled with inlining, as it is for a real cluster.
bench: tools ## the benchmarks, which fail if one misses its target; COLD=1 adds a first `make up` with empty caches
	@missed=0; \
	go test -C sandbox -tags bench -vet=off -run '^Test(Bench$(if $(COLD),|Cold))' -v -count=1 -p 1 -timeout 90m ./bench ./tuningtest || missed=1; \
	go test -tags bench -vet=off -run Bench -v -count=1 ./stack || missed=1; \
	GOFLAGS= go test -tags bench -vet=off -v -count=1 -p 1 -run Bench ./internal/gateway/bench ./internal/openaiapi || missed=1; \
	$(PYTHON) -m trainer.bench || missed=1; \
	exit $$missed

PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

dist: ## [PLATFORMS=darwin/arm64]: a source archive of the last commit, and gpuctl for Linux, macOS and Windows, in dist/
	@mkdir -p dist
	git archive --prefix=gke-gpu-platform/ --output=dist/gke-gpu-platform.tar.gz HEAD
	@for platform in $(PLATFORMS); do \
		export GOOS=$${platform%/*} GOARCH=$${platform#*/}; file=dist/gpuctl-$$GOOS-$$GOARCH$$(go env GOEXE); \
		echo "Building $$file"; go build -ldflags=-s -o $$file ./cmd/gpuctl || exit; \
	done

check-data: ## FILE=data.jsonl [MODEL=id] [OBJECTIVE=sft] [SET=name=value]: print the rows as the trainer reads them
	@test -n "$$FILE" || { echo 'usage: make check-data FILE=data.jsonl [MODEL=id] [OBJECTIVE=sft] [SET=name=value]' >&2; exit 2; }
	@$(PYTHON) -m trainer check "$$FILE" $${MODEL:+--model "$$MODEL"} \
		$${OBJECTIVE:+--objective "$$OBJECTIVE"} $${SET:+--set "$$SET"}

tools:
	@go run -C sandbox ./cmd/install

bin/sandbox:
	@test -e $@ || echo 'Compiling the sandbox' >&2
	@go build -C sandbox -o ../bin/ ./cmd/sandbox ./cmd/pulumi-language-go
