# One task on one stack. Copy to .github/workflows/, beside fleet.yml.
name: stack

on:
  workflow_call:
    inputs:
      stack: {type: string, required: true}
      task: {type: string, required: true}

jobs:
  run:
    # It needs a route to every cluster, so private ones need a runner of your own.
    runs-on: ubuntu-latest
    timeout-minutes: 120
    # Only `up` gets the environment whose identity may write.
    environment: ${{ inputs.stack }}${{ inputs.task != 'up' && '-read' || '' }}
    # One `up` of a stack at a time, and never cancelled halfway.
    concurrency:
      group: ${{ inputs.stack }}-${{ inputs.task }}-${{ github.event.pull_request.number }}
      cancel-in-progress: false
    env:
      STACK: ${{ inputs.stack }}
      PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
      PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      ARM_USE_OIDC: "true"
      ARM_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
      ARM_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: pulumi/actions@v7
      - uses: azure/login@v2
        with:
          client-id: ${{ vars.AZURE_CLIENT_ID }}
          tenant-id: ${{ vars.AZURE_TENANT_ID }}
          subscription-id: ${{ vars.AZURE_SUBSCRIPTION_ID }}
      - name: Install
        run: |
          sudo az aks install-cli
          python -m venv .venv
          .venv/bin/pip install --requirement requirements.txt
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"

      - name: Review
        if: inputs.task == 'review'
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        run: |
          # A preview stores nothing, yet would build the whole state anew after each step.
          export PULUMI_SKIP_CHECKPOINTS=true
          # A preview that fails still gets its review, which says why and blocks.
          pulumi preview --stack "$STACK" --json > "$RUNNER_TEMP/preview.json" || failed=1
          moorage review --stack "$STACK" --preview "$RUNNER_TEMP/preview.json" > "$RUNNER_TEMP/review.md" || failed=1
          if [ -s "$RUNNER_TEMP/review.md" ]; then
            gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/review.md"
          fi
          exit "${failed:-0}"

      - name: Up
        if: inputs.task == 'up'
        run: pulumi up --stack "$STACK" --yes

      - name: Drift
        if: inputs.task == 'drift'
        run: moorage status --stack "$STACK"
