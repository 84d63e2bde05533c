{{- $workers := .Values.dask.workers }}
{{- $scheduler := printf "tcp://%s-dask-scheduler:8786" .Release.Name }}
{{ include "segeval.deployment" (dict "root" . "component" "dask-scheduler" "port" 8786
   "command" (list "dask" "scheduler" "--no-dashboard") "resources" .Values.dask.scheduler.resources) }}
---
{{- /* Left to itself, Dask would divide the pod's memory by all the cores of its node. */}}
{{- $memory := dig "limits" "memory" (dig "requests" "memory" "" $workers.resources) $workers.resources }}
{{- $memory = required "Give `dask.workers.resources` a `memory`, as a limit or a request." $memory }}
{{- $command := list "dask" "worker" $scheduler "--no-dashboard" "--nthreads" (toString $workers.threads) }}
{{ include "segeval.deployment" (dict "root" . "component" "dask-worker" "replicas" $workers.replicas
   "command" (concat $command (list "--memory-limit" (toString $memory))) "resources" $workers.resources) }}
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
