# SPDX-License-Identifier: BSD-3-Clause
image:
  repository: sonde
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret that you make, and its entries: one, or two while the key is being changed.
keySecret: sonde-key
keys: [key]

# sonded's config file, such as {port: "verbs:mlx5_*", traffic_class: 106}.
config: {}
controlPort: 7770
clusterDomain: cluster.local

# Folders on the host.
runDir: /run/sonde
stateDir: /var/lib/sonde
# Node Feature Discovery's. With "" no labels are written.
featuresDir: /etc/kubernetes/node-feature-discovery/features.d

# udp ports need none. IPC_LOCK is for verbs, NET_RAW for LLDP, and NET_ADMIN for NIC stamps.
capabilities: []
# Gives the pod every device, for verbs ports where no device plugin offers them.
privileged: false

# A CPU limit would stall the probes.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 4Gi}
nodeSelector: {}
affinity: {}
# It must stay on a node that was tainted for a fault, to see the fault end.
tolerations:
  - operator: Exists
priorityClassName: ""
maxUnavailable: 1
