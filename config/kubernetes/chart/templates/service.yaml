# SPDX-License-Identifier: BSD-3-Clause
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sonde.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A daemon is ready once it has time, and for that it must first find the others.
  publishNotReadyAddresses: true
  selector: {{- include "sonde.labels" . | nindent 4 }}
  ports:
    - {name: control, port: {{ .Values.controlPort }}}
