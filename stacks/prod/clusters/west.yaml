# An example. For a cluster of your own, `moorage discover --aks NAME=ID` writes this file.
# Names are those of the AKS API. A setting that is not named here stays as it is in Azure.
# A pool without orchestratorVersion follows kubernetesVersion.
location: westeurope
kubernetesVersion: "1.33"
sku:
  name: Base
  tier: Standard
tags:
  environment: prod
aadProfile:
  managed: true
  enableAzureRBAC: true
addonProfiles:
  azureKeyvaultSecretsProvider:
    enabled: true
    config:
      enableSecretRotation: "true"
autoUpgradeProfile:
  upgradeChannel: none
  nodeOSUpgradeChannel: NodeImage
disableLocalAccounts: true
dnsPrefix: west
enableRBAC: true
identity:
  type: SystemAssigned
networkProfile:
  networkPlugin: azure
  networkPluginMode: overlay
  networkDataplane: cilium
  networkPolicy: cilium
  loadBalancerSku: standard
  outboundType: loadBalancer
  podCidr: 10.244.0.0/16
  serviceCidr: 10.0.0.0/16
  dnsServiceIP: 10.0.0.10
nodeResourceGroup: MC_prod-west_west_westeurope
oidcIssuerProfile:
  enabled: true
pools:
  system:
    mode: System
    vmSize: Standard_D4ds_v5
    count: 3
    availabilityZones: ["1", "2", "3"]
    maxPods: 110
    nodeTaints:
      - CriticalAddonsOnly=true:NoSchedule
    osSKU: Ubuntu
    osType: Linux
    type: VirtualMachineScaleSets
  apps:
    mode: User
    vmSize: Standard_D8ds_v5
    enableAutoScaling: true
    minCount: 3
    maxCount: 12
    availabilityZones: ["1", "2", "3"]
    maxPods: 110
    nodeLabels:
      tier: apps
    osSKU: Ubuntu
    osType: Linux
    type: VirtualMachineScaleSets
    upgradeSettings:
      maxSurge: 33%
