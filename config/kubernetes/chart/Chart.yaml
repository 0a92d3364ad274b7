# SPDX-License-Identifier: BSD-3-Clause
apiVersion: v2
name: sonde
description: Fabric probes, cluster time and health labels on every node
version: 0.2.0
appVersion: 0.2.0
