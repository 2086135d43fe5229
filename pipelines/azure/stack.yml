# One task on one stack. The service connection uses workload identity federation.
parameters:
  - {name: stack, type: string}
  - {name: connection, type: string}
  - {name: task, type: string}

steps:
  - checkout: self
  - task: UsePythonVersion@0
    inputs: {versionSpec: "3.12"}
  - displayName: Install
    bash: |
      set -e
      curl -fsSL https://get.pulumi.com | sh
      sudo az aks install-cli
      python -m venv .venv
      .venv/bin/pip install --requirement requirements.txt
      echo "##vso[task.prependpath]$HOME/.pulumi/bin"
      echo "##vso[task.prependpath]$PWD/.venv/bin"
  - task: AzureCLI@2
    displayName: ${{ parameters.task }}
    env:
      STACK: ${{ parameters.stack }}
      TASK: ${{ parameters.task }}
      PULUMI_CONFIG_PASSPHRASE: $(PULUMI_CONFIG_PASSPHRASE)
      SYSTEM_ACCESSTOKEN: $(System.AccessToken)
    inputs:
      azureSubscription: ${{ parameters.connection }}
      scriptType: bash
      scriptLocation: inlineScript
      addSpnToEnvironment: true
      inlineScript: |
        export ARM_USE_OIDC=true ARM_OIDC_TOKEN="$idToken"
        export ARM_CLIENT_ID="$servicePrincipalId" ARM_TENANT_ID="$tenantId"
        case "$TASK" in
          Up) exec pulumi up --stack "$STACK" --yes ;;
          Schedule) exec moorage status --stack "$STACK" ;;
        esac
        cd "$AGENT_TEMPDIRECTORY"
        # A preview stores nothing, yet would build the whole state anew after each step.
        export PULUMI_SKIP_CHECKPOINTS=true
        # A preview that fails still gets its review, which says why and blocks.
        pulumi preview --cwd "$BUILD_SOURCESDIRECTORY" --stack "$STACK" --json > preview.json || failed=1
        moorage review --cwd "$BUILD_SOURCESDIRECTORY" --stack "$STACK" --preview preview.json > review.md || failed=1
        threads="${SYSTEM_COLLECTIONURI}${SYSTEM_TEAMPROJECTID}/_apis/git/repositories/${BUILD_REPOSITORY_ID}/pullRequests/${SYSTEM_PULLREQUEST_PULLREQUESTID}/threads?api-version=7.1"
        jq --raw-input --slurp '{comments: [{content: .}], status: "closed"}' review.md |
          curl -fsS -o /dev/null -H "Authorization: Bearer $SYSTEM_ACCESSTOKEN" -H "Content-Type: application/json" -d @- "$threads"
        exit "${failed:-0}"
