"""Which settings cannot change, and which take nodes down when they do."""

from moorage.base.document import KeyPath


def _paths(names: str) -> tuple[KeyPath, ...]:
    return tuple(tuple(name.split(".")) for name in names.split())


# For a change to one of these, azure-native deletes the resource and then creates another.
CLUSTER_REPLACING = _paths("""
    location dnsPrefix fqdnSubdomain diskEncryptionSetID nodeResourceGroup
    linuxProfile windowsProfile
    networkProfile.serviceCidr networkProfile.serviceCidrs networkProfile.dnsServiceIP
    networkProfile.podCidr networkProfile.podCidrs networkProfile.ipFamilies
    networkProfile.networkMode networkProfile.networkPlugin networkProfile.networkPluginMode
    networkProfile.networkDataplane networkProfile.networkPolicy networkProfile.outboundType
""")
POOL_REPLACING = _paths("vmSize gpuInstanceProfile networkProfile.nodePublicIPTags")

# The provider previews a change to one of these as an update, and Azure then rejects it.
CLUSTER_IMMUTABLE = _paths("enableRBAC extendedLocation apiServerAccessProfile.privateDNSZone")
POOL_IMMUTABLE = _paths("""
    maxPods osDiskType osDiskSizeGB osType type availabilityZones vnetSubnetID podSubnetID
    scaleSetPriority scaleSetEvictionPolicy spotMaxPrice kubeletConfig linuxOSConfig
    enableEncryptionAtHost enableUltraSSD enableNodePublicIP nodePublicIPPrefixID creationData
    proximityPlacementGroupID hostGroupID capacityReservationGroupID
    kubeletDiskType workloadRuntime gpuProfile podIPAllocationMode messageOfTheDay windowsProfile
""")

CLUSTER_REIMAGING = _paths("""
    httpProxyConfig servicePrincipalProfile securityProfile.customCATrustCertificates
""")
POOL_REIMAGING = _paths("orchestratorVersion osSKU enableFIPS securityProfile localDNSProfile")
