name: own-resources
description: The GPU platform as a library, with a bucket and a ConfigMap of our own
runtime: go
config:
  # An object without the platform's provider would go to whichever cluster kubectl points at.
  pulumi:disable-default-providers:
    value: [kubernetes]
