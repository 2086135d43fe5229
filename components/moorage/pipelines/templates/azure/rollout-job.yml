
  - ${{ if in(parameters.stack, 'none', '%{plain_stack}') }}:
      - stage: approval_%{job}
        dependsOn: []
        condition: eq(variables['Build.SourceBranch'], 'refs/heads/%{plain_branch}')
        jobs:
          - ${{ if eq(parameters.word, 'none') }}:
              - job: nothing_to_approve
                steps:
                  - checkout: none
          - ${{ else }}:
              - deployment: approval
                # Its approval check names the approvers.
                environment: %{plain_stack}-approve
                strategy:
                  runOnce:
                    deploy:
                      steps:
                        - checkout: none
      - stage: continue_%{job}
        dependsOn: approval_%{job}
        variables:
          - group: fleet-%{plain_stack}
        jobs:
          - deployment: up
            environment: %{stack}
            timeoutInMinutes: 780
            strategy:
              runOnce:
                deploy:
                  steps:
                    - template: stack.yml
                      parameters:
                        stack: %{stack}
                        connection: fleet-%{plain_stack}
                        task: continue
                        word: ${{ parameters.word }}
