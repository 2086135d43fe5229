# Written by `moorage pipeline`, which updates this file for as long as it has this line.
# One task on one stack. The service connection uses workload identity federation.
parameters:
  - {name: stack, type: string}
  - {name: connection, type: string}
  - {name: task, type: string}
  - {name: fingerprints, type: string, default: none}
  - {name: word, type: string, default: none}

steps:
  - checkout: self
  - task: UsePythonVersion@0
    inputs: {versionSpec: "3.12"}
  - bash: |
      set -eo pipefail
      curl -fsSL https://get.pulumi.com | sh -s -- --version 3.277.0
      echo "##vso[task.prependpath]$HOME/.pulumi/bin"
      sudo az aks install-cli --client-version 1.34.3 --kubelogin-version 0.2.12
    displayName: Download Pulumi and kubelogin
  - bash: bash ci/moorage.sh install
    displayName: Install
  - task: AzureCLI@2
    displayName: ${{ parameters.task }}
    env:
      STACK: ${{ parameters.stack }}
      TASK: ${{ parameters.task }}
      FINGERPRINTS: ${{ parameters.fingerprints }}
      WORD: ${{ parameters.word }}
      PULUMI_CONFIG_PASSPHRASE: $(PULUMI_CONFIG_PASSPHRASE)
      FLEET_KUBECONFIG: $(FLEET_KUBECONFIG)
      SYSTEM_ACCESSTOKEN: $(System.AccessToken)
    inputs:
      azureSubscription: ${{ parameters.connection }}
      scriptType: bash
      scriptLocation: inlineScript
      inlineScript: bash ci/moorage.sh "$TASK"
