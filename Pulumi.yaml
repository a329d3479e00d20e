name: gke-gpu-platform
description: GKE with autoscaled GPU nodes, for serving, tuning and reinforcement learning
runtime:
  name: go
  options:
    # Keeps the binary between runs, so that an unchanged program is not linked again.
    # Windows starts no file without this ending, and other systems ignore it.
    buildTarget: bin/program.exe
config:
  # An object without our provider would go to whichever cluster kubectl points at.
  pulumi:disable-default-providers:
    value: [kubernetes]
template:
  description: GKE with autoscaled GPU nodes, for serving, tuning and reinforcement learning
