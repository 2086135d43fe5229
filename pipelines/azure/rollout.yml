# Written by `moorage pipeline`, which updates this file for as long as it has this line.
trigger: none
pr: none
schedules:
  - cron: "7,37 * * * *"
    branches: {include: ["main"]}
    always: true

parameters:
  - name: stack
    displayName: For an approval, the stack
    type: string
    default: none
  - name: word
    displayName: The approval that its rollout waits for, such as eu:3f9a1c
    type: string
    default: none

pool: {vmImage: ubuntu-24.04}
lockBehavior: sequential

stages:
  - ${{ if in(parameters.stack, 'none', 'prod') }}:
      - stage: approval_up_2_prod
        dependsOn: []
        condition: eq(variables['Build.SourceBranch'], 'refs/heads/main')
        jobs:
          - ${{ if eq(parameters.word, 'none') }}:
              - job: nothing_to_approve
                steps:
                  - checkout: none
          - ${{ else }}:
              - deployment: approval
                # Its approval check names the approvers.
                environment: prod-approve
                strategy:
                  runOnce:
                    deploy:
                      steps:
                        - checkout: none
      - stage: continue_up_2_prod
        dependsOn: approval_up_2_prod
        variables:
          - group: fleet-prod
        jobs:
          - deployment: up
            environment: "prod"
            timeoutInMinutes: 780
            strategy:
              runOnce:
                deploy:
                  steps:
                    - template: stack.yml
                      parameters:
                        stack: "prod"
                        connection: fleet-prod
                        task: continue
                        word: ${{ parameters.word }}
