
  %{job}:
    needs: %{needs}
    if: github.ref == 'refs/heads/%{plain_branch}' && (github.event_name == 'push' || github.event_name == 'workflow_dispatch')
    uses: ./.github/workflows/stack.yml
    with: {stack: %{stack}, task: up}
    secrets: inherit
