# Copy beside stack.yml. docs/pipelines.md lists what it needs.
trigger: [main]
pr: [main]
schedules:
  - cron: "17 3 * * *"
    branches: {include: [main]}
    always: true

parameters:
  - name: stacks
    type: object
    default: [dev, prod]

# It needs a route to every cluster, so private ones need a pool of your own.
pool: {vmImage: ubuntu-latest}

# With an exclusive lock on each environment: one `up` of a stack at a time, in order.
lockBehavior: sequential

stages:
  - ${{ each stack in parameters.stacks }}:
      - stage: ${{ stack }}
        variables:
          - group: fleet-${{ stack }}
        ${{ if in(variables['Build.Reason'], 'PullRequest', 'Schedule') }}:
          dependsOn: []
          jobs:
            - job: read
              steps:
                - template: stack.yml
                  parameters:
                    stack: ${{ stack }}
                    connection: fleet-${{ stack }}-read
                    task: ${{ variables['Build.Reason'] }}
        ${{ else }}:
          jobs:
            - deployment: up
              environment: ${{ stack }}
              timeoutInMinutes: 120
              strategy:
                runOnce:
                  deploy:
                    steps:
                      - template: stack.yml
                        parameters:
                          stack: ${{ stack }}
                          connection: fleet-${{ stack }}
                          task: Up
