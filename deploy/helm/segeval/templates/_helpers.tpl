{{/* Each takes a dict with `root` and `component`. */}}

{{- define "segeval.labels" -}}
app.kubernetes.io/name: segeval
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component | quote }}
{{- end }}

{{- define "segeval.metadata" -}}
name: {{ .root.Release.Name }}-{{ .component }}
labels: {{- include "segeval.labels" . | nindent 2 }}
{{- end }}

{{/* Also `command` and `resources`, and optionally `replicas`, `port`, `health` and `needs`, the keys of the Secret. */}}
{{- define "segeval.deployment" -}}
{{- $values := .root.Values -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "segeval.metadata" . | nindent 2 }}
spec:
  replicas: {{ if hasKey . "replicas" }}{{ .replicas }}{{ else }}1{{ end }}
  # Old and new code must not meet in one cluster.
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "segeval.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "segeval.labels" . | nindent 8 }}
    spec:
      {{- with $values.serviceAccountName }}
      serviceAccountName: {{ . | quote }}
      {{- end }}
      automountServiceAccountToken: false
      # Kubernetes would set variables such as DASK_SCHEDULER_PORT, which Dask takes for its settings.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $values.imagePullSecrets }}
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: segeval
          image: {{ required "Set `image` to where you pushed the image." $values.image | quote }}
          command: {{ toJson .command }}
          resources: {{ toJson .resources }}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          envFrom:
            - secretRef: {name: {{ required "Set `secret` to the name of your Secret." $values.secret | quote }}}
          env:
            - {name: SEGEVAL_CHECKPOINTS, value: {{ required "Set `checkpoints` to a folder on S3." $values.checkpoints | quote }}}
            {{- /* Named, so that a pod without them does not start and keep its history where it would be lost. */}}
            {{- range .needs }}
            - {name: {{ . }}, valueFrom: {secretKeyRef: {name: {{ $values.secret | quote }}, key: {{ . }}}}}
            {{- end }}
            {{- range $name, $value := $values.env }}
            - {name: {{ $name | quote }}, value: {{ $value | quote }}}
            {{- end }}
          {{- with .port }}
          ports: [{containerPort: {{ . }}}]
          livenessProbe: {tcpSocket: {port: {{ . }}}, initialDelaySeconds: 30}
          {{- end }}
          {{- with .health }}
          readinessProbe: {httpGet: {path: {{ . }}, port: {{ $.port }}}, timeoutSeconds: 15}
          {{- end }}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
            - {name: campaigns, mountPath: /campaigns, readOnly: true}
            {{- range $values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: campaigns, configMap: {name: {{ .root.Release.Name }}-campaigns}}
        {{- range $values.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- with .port }}
---
apiVersion: v1
kind: Service
metadata: {{- include "segeval.metadata" $ | nindent 2 }}
spec:
  selector: {{- include "segeval.labels" $ | nindent 4 }}
  ports: [{name: main, port: {{ . }}}]
{{- end }}
{{- end }}
