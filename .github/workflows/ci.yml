name: CI
on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 2 * * *"
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/gke-gpu-platform
          key: tools-${{ runner.os }}-${{ hashFiles('sandbox/tools/**', 'sandbox/toolchain/**') }}
      # Ubuntu keeps unprivileged programs from using user namespaces, which the sandbox's pods need.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - if: github.event_name == 'schedule'
        run: make e2e
