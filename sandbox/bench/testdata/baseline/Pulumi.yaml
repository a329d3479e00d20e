name: baseline
runtime: go
