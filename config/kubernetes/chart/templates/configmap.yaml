# SPDX-License-Identifier: BSD-3-Clause
{{- range list "name" "discover" "control_port" "key_file" "dir" "run_dir" "state_dir" "feature_file" "user" }}
{{- if hasKey $.Values.config . }}
{{- fail (printf "config.%s: the chart sets this itself; see its values.yaml" .) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sonde.labels" . | nindent 4 }}
data:
  sonded.json: {{ toJson .Values.config | quote }}
