# Copy to .github/workflows/. docs/pipelines.md lists the variables and secrets that it reads.
name: fleet

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read
  id-token: write
  pull-requests: write

jobs:
  review:
    if: github.event_name == 'pull_request'
    strategy:
      fail-fast: false
      matrix:
        stack: [dev, prod]
    uses: ./.github/workflows/stack.yml
    with: {stack: "${{ matrix.stack }}", task: review}
    secrets: inherit

  dev:
    if: github.event_name == 'push'
    uses: ./.github/workflows/stack.yml
    with: {stack: dev, task: up}
    secrets: inherit

  prod:
    needs: dev
    uses: ./.github/workflows/stack.yml
    with: {stack: prod, task: up}
    secrets: inherit

  drift:
    if: github.event_name == 'schedule'
    strategy:
      fail-fast: false
      matrix:
        stack: [dev, prod]
    uses: ./.github/workflows/stack.yml
    with: {stack: "${{ matrix.stack }}", task: drift}
    secrets: inherit
