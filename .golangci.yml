version: "2"
run:
  build-tags: [e2e, bench]
linters:
  default: standard
formatters:
  enable: [gofmt]
