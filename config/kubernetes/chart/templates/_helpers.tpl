{{/* SPDX-License-Identifier: BSD-3-Clause */}}
{{- define "sonde.labels" -}}
app.kubernetes.io/name: sonde
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sonde.image" -}}
image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "sonde.folders" -}}
- {name: run, mountPath: /run/sonde}
- {name: state, mountPath: /var/lib/sonde}
{{- if .Values.featuresDir }}
- {name: features, mountPath: /features.d}
{{- end }}
{{- end }}
