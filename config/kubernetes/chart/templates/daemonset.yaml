# SPDX-License-Identifier: BSD-3-Clause
{{- /* Kubernetes gives capabilities only to root. sonded then becomes its user, and keeps them. */}}
{{- $startsAsRoot := or .Values.capabilities .Values.privileged }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sonde.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "sonde.labels" . | nindent 6 }}
  # Time for a change of reference to end before the next daemon stops.
  minReadySeconds: 5
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: {{ .Values.maxUnavailable }}, maxSurge: 0}
  template:
    metadata:
      labels: {{- include "sonde.labels" . | nindent 8 }}
      annotations:
        sonde/config: {{ toJson .Values.config | sha256sum | quote }}
        kubectl.kubernetes.io/default-container: sonded
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {{ toJson .Values.nodeSelector }}
      affinity: {{ toJson .Values.affinity }}
      tolerations: {{ toJson .Values.tolerations }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      securityContext:
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes host folders for root alone.
        - name: folders
          {{- include "sonde.image" . | nindent 10 }}
          command:
            - sh
            - -ec
            - |
              chown -Rh sonde:sonde /run/sonde /var/lib/sonde
              {{- if .Values.featuresDir }}
              # The sticky bit keeps sonded from touching other programs' files.
              chgrp sonde /features.d
              chmod g+w,+t /features.d
              {{- end }}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          resources: {{ toJson .Values.resources }}
          volumeMounts: {{- include "sonde.folders" . | nindent 12 }}
      containers:
        - name: sonded
          {{- include "sonde.image" . | nindent 10 }}
          args:
            - --config=/etc/sonde/config/sonded.json
            - --name=$(NODE_NAME)
            - --discover=dns:{{ .Release.Name }}.{{ .Release.Namespace }}.svc.{{ trimSuffix "." .Values.clusterDomain }}.
            - --control-port={{ .Values.controlPort }}
            {{- range .Values.keys }}
            - --key-file=/etc/sonde/keys/{{ . }}
            {{- end }}
            {{- if .Values.featuresDir }}
            - --feature-file=/features.d/sonde
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: control, containerPort: {{ .Values.controlPort }}}
          readinessProbe:
            exec: {command: [sonde, wait, --timeout, 1s]}
            periodSeconds: 5
            timeoutSeconds: 5
          # A restart mends no fabric, so this asks only whether the daemon answers.
          livenessProbe:
            exec: {command: [sonde, query, '{"type": "health_check"}']}
            initialDelaySeconds: 10
            periodSeconds: 20
            timeoutSeconds: 15
          securityContext:
            runAsUser: {{ if $startsAsRoot }}0{{ else }}65532{{ end }}
            runAsGroup: 65532
            runAsNonRoot: {{ not $startsAsRoot }}
            readOnlyRootFilesystem: true
            privileged: {{ .Values.privileged }}
            allowPrivilegeEscalation: {{ .Values.privileged }}
            capabilities:
              drop: [ALL]
              {{- if .Values.capabilities }}
              add: {{ concat .Values.capabilities (list "SETUID" "SETGID") | uniq | toJson }}
              {{- end }}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            {{- include "sonde.folders" . | nindent 12 }}
            - {name: config, mountPath: /etc/sonde/config, readOnly: true}
            - {name: keys, mountPath: /etc/sonde/keys, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: run
          hostPath: {path: {{ .Values.runDir | quote }}, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: {{ .Values.stateDir | quote }}, type: DirectoryOrCreate}
        {{- if .Values.featuresDir }}
        - name: features
          hostPath: {path: {{ .Values.featuresDir | quote }}, type: DirectoryOrCreate}
        {{- end }}
        - name: config
          configMap: {name: {{ .Release.Name | quote }}}
        - name: keys
          secret: {secretName: {{ .Values.keySecret | quote }}, defaultMode: 288}  # 0440
        - name: tmp
          emptyDir: {}
