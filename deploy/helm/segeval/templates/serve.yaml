{{ include "segeval.deployment" (dict "root" . "component" "serve" "command" (list "segeval" "serve" "--host" "0.0.0.0")
   "resources" .Values.serve.resources "port" 8470 "health" "/health"
   "needs" (list "SEGEVAL_DATABASE_URL" "SEGEVAL_TOKEN")) }}
