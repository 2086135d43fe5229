name: ${PROJECT}
description: Clusters and workloads, adopted with moorage
runtime:
  name: python
  options:
    virtualenv: .venv
requiredPulumiVersion: ">=3.219.0"
stackConfigDir: stacks
config:
  # Without this, a slip would reach whichever cluster kubectl points at.
  pulumi:disable-default-providers:
    value: [kubernetes, azure-native]
template:
  description: Running clusters and workloads, adopted with moorage
