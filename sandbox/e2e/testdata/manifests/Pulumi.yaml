name: manifests
runtime: go
