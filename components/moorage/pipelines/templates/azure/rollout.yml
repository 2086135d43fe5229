trigger: none
pr: none
schedules:
  - cron: "7,37 * * * *"
    branches: {include: [%{branch}]}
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

stages:%{rollout_jobs}
