# Names are those of the AKS API. A setting that is not named here stays as it is in Azure.
# A pool without orchestratorVersion follows kubernetesVersion.
location: westeurope
kubernetesVersion: 1.30.4
sku:
  name: Base
  tier: Standard
tags:
  team: shop
  cost_centre: "17"
addonProfiles:
  azurepolicy:
    enabled: true
  omsAgent:
    enabled: false
    config:
      useAADAuth: "true"
autoScalerProfile:
  scanInterval: 10s
  expander: random
autoUpgradeProfile:
  upgradeChannel: none
  nodeOSUpgradeChannel: NodeImage
dnsPrefix: installed
enableRBAC: true
httpProxyConfig:
  httpProxy: http://proxy.example.invalid:3128/
  noProxy:
  - corp.example.invalid
  - localhost
identity:
  type: UserAssigned
  userAssignedIdentities:
  - /subscriptions/00000000-0000-0000-0000-000000000000/resourcegroups/fleet/providers/Microsoft.ManagedIdentity/userAssignedIdentities/installed
linuxProfile:
  adminUsername: azureuser
  ssh:
    publicKeys:
    - keyData: |
        ssh-rsa FIRST
networkProfile:
  networkPlugin: azure
  loadBalancerSku: Standard
  loadBalancerProfile:
    managedOutboundIPs:
      count: 1
  serviceCidr: 10.0.0.0/16
  dnsServiceIP: 10.0.0.10
  outboundType: loadBalancer
nodeResourceGroup: MC_fleet_installed_westeurope
oidcIssuerProfile:
  enabled: true
servicePrincipalProfile:
  clientId: msi
supportPlan: KubernetesOfficial
windowsProfile:
  adminUsername: azureuser
pools:
  system:
    mode: System
    vmSize: Standard_D4ds_v5
    count: 3
    enableAutoScaling: false
    enableFIPS: false
    maxPods: 110
    osDiskSizeGB: 128
    osDiskType: Managed
    osSKU: Ubuntu
    osType: Linux
    type: VirtualMachineScaleSets
    upgradeSettings:
      maxSurge: 10%
  apps:
    mode: User
    vmSize: Standard_D4ds_v5
    count: 3
    enableAutoScaling: false
    enableFIPS: false
    maxPods: 110
    nodeLabels:
      tier: apps
    nodeTaints:
    - a=b:NoSchedule
    osDiskSizeGB: 128
    osDiskType: Managed
    osSKU: Ubuntu
    osType: Linux
    type: VirtualMachineScaleSets
    upgradeSettings:
      maxSurge: 10%
  burst:
    mode: User
    vmSize: Standard_D4ds_v5
    enableAutoScaling: true
    minCount: 1
    maxCount: 9
    enableFIPS: false
    maxPods: 110
    osDiskSizeGB: 128
    osDiskType: Managed
    osSKU: Ubuntu
    osType: Linux
    type: VirtualMachineScaleSets
    upgradeSettings:
      maxSurge: 10%
