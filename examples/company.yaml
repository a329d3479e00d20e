# A stack in a company's own network, with its labels, groups, alerts and budget. docs/administrators/network.md says what must exist first.
config:
  gcp:zone: us-central1-a
  clusterName: ml-platform
  releaseChannel: stable
  labels:
    cost-center: "4200"
    owner: ml-platform
  network:
    project: example-network-host
    name: company
    subnet: ml-us-central1
    podRange: ml-pods
    serviceRange: ml-services
    controlPlaneCidr: 10.99.0.0/28
    nat: true
    # Pulumi and kubectl must then run in one of the authorizedNetworks.
    privateEndpoint: true
  authorizedNetworks: [10.0.0.0/8]
  maintenance:
    days: [sat, sun]
    start: "22:00"
    hours: 6
  securityGroup: gke-security-groups@example.com
  maxNodes: 3
  gpuQuota: 2
  teams:
    # pulumi config set --secret --path teams.research.hfToken
    research:
      gpuQuota: 1
      members:
        - group:research@example.com
  monitoring:
    alertEmails: [ml-oncall@example.com]
  budget:
    billingAccount: 01A2B3-C4D5E6-F7A8B9
    monthly: 2000
