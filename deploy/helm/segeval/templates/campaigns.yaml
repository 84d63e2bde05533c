apiVersion: v1
kind: ConfigMap
metadata: {{- include "segeval.metadata" (dict "root" . "component" "campaigns") | nindent 2 }}
{{- with .Values.campaigns }}
data:
  {{- range $name, $campaign := . }}
  {{ $name }}.yaml: {{ required (printf "Give the campaign %s its `file`." $name) $campaign.file | toJson }}
  {{- end }}
{{- end }}
{{- range $name, $campaign := .Values.campaigns }}
---
{{- $cron := required (printf "Give the campaign %s its `cron`." $name) $campaign.cron }}
{{- $command := list "segeval" "schedule" (printf "/campaigns/%s.yaml" $name) "--cron" $cron }}
{{- $command = concat $command (list "--timezone" ($campaign.timezone | default "UTC")) }}
{{- $command = concat $command (list "--scheduler" (printf "tcp://%s-dask-scheduler:8786" $.Release.Name)) }}
{{ include "segeval.deployment" (dict "root" $ "component" (printf "schedule-%s" $name) "command" $command
   "resources" $.Values.schedule.resources "needs" (list "SEGEVAL_DATABASE_URL")) }}
{{- end }}
