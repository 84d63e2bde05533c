{{- $workers := .Values.dask.workers }}
{{- $scheduler := printf "tcp://%s-dask-scheduler:8786" .Release.Name }}
{{ include "segeval.deployment" (dict "root" . "component" "dask-scheduler" "port" 8786
   "command" (list "dask" "scheduler" "--no-dashboard") "resources" .Values.dask.scheduler.resources) }}
---
{{ include "segeval.deployment" (dict "root" . "component" "dask-worker" "replicas" $workers.replicas
   "command" (list "dask" "worker" $scheduler "--no-dashboard" "--nthreads" (toString $workers.threads))
   "resources" $workers.resources) }}
---
# Whoever reaches Dask can run code on it, so only this release's pods may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "segeval.metadata" (dict "root" . "component" "dask") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: segeval, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
    matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [dask-scheduler, dask-worker]}]
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: segeval, app.kubernetes.io/instance: {{ .Release.Name | quote }}}
