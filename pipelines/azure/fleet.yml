# Written by `moorage pipeline`, which updates this file for as long as it has this line.
trigger: ["main"]
pr: ["main"]
schedules:
  - cron: "17 3 * * *"
    branches: {include: ["main"]}
    always: true

parameters:
  - name: fingerprints
    displayName: For a manual run, STACK=FINGERPRINT for each stack, with spaces between
    type: string
    default: none

# It needs a route to every cluster, so private ones need a pool of your own.
pool: {vmImage: ubuntu-24.04}

# With an exclusive lock on each environment: one `up` of a stack at a time, in order.
lockBehavior: sequential

stages:
  - ${{ if in(variables['Build.Reason'], 'PullRequest', 'Schedule') }}:
      - stage: read_up_1_dev
        dependsOn: []
        # A pull request's code runs with the stack's secrets, so a fork's never does.
        condition: ne(variables['System.PullRequest.IsFork'], 'True')
        variables:
          - group: fleet-dev
        jobs:
          - job: read
            steps:
              - template: stack.yml
                parameters:
                  stack: "dev"
                  connection: fleet-dev-read
                  ${{ if eq(variables['Build.Reason'], 'PullRequest') }}:
                    task: review
                  ${{ else }}:
                    task: drift
          - job: drill
            condition: eq(variables['Build.Reason'], 'Schedule')
            steps:
              - template: stack.yml
                parameters:
                  stack: "dev"
                  connection: fleet-dev-read
                  task: drill
  - ${{ else }}:
      - stage: up_1_dev
        condition: and(succeeded(), eq(variables['Build.SourceBranch'], 'refs/heads/main'))
        variables:
          - group: fleet-dev
        jobs:
          - deployment: up
            environment: "dev"
            # An AKS operation may take 12 hours. Microsoft's own agents stop after 6.
            timeoutInMinutes: 780
            strategy:
              runOnce:
                deploy:
                  steps:
                    - template: stack.yml
                      parameters:
                        stack: "dev"
                        connection: fleet-dev
                        task: up
                        fingerprints: ${{ parameters.fingerprints }}

  - ${{ if in(variables['Build.Reason'], 'PullRequest', 'Schedule') }}:
      - stage: read_up_2_prod
        dependsOn: []
        # A pull request's code runs with the stack's secrets, so a fork's never does.
        condition: ne(variables['System.PullRequest.IsFork'], 'True')
        variables:
          - group: fleet-prod
        jobs:
          - job: read
            steps:
              - template: stack.yml
                parameters:
                  stack: "prod"
                  connection: fleet-prod-read
                  ${{ if eq(variables['Build.Reason'], 'PullRequest') }}:
                    task: review
                  ${{ else }}:
                    task: drift
          - job: drill
            condition: eq(variables['Build.Reason'], 'Schedule')
            steps:
              - template: stack.yml
                parameters:
                  stack: "prod"
                  connection: fleet-prod-read
                  task: drill
  - ${{ else }}:
      - stage: up_2_prod
        condition: and(succeeded(), eq(variables['Build.SourceBranch'], 'refs/heads/main'))
        variables:
          - group: fleet-prod
        jobs:
          - deployment: up
            environment: "prod"
            # An AKS operation may take 12 hours. Microsoft's own agents stop after 6.
            timeoutInMinutes: 780
            strategy:
              runOnce:
                deploy:
                  steps:
                    - template: stack.yml
                      parameters:
                        stack: "prod"
                        connection: fleet-prod
                        task: up
                        fingerprints: ${{ parameters.fingerprints }}
