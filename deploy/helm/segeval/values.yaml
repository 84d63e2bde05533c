# Required: where you pushed the image of deploy/Dockerfile.
image: ""
imagePullSecrets: []

# Required: a Secret whose keys become environment variables.
#   SEGEVAL_DATABASE_URL and SEGEVAL_TOKEN are needed.
#   AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, PREFECT_API_AUTH_STRING and SEGEVAL_WEBHOOK_URL are optional.
secret: ""

# Required: where tallies are kept, as s3://bucket/folder.
checkpoints: ""

# Further variables, such as AWS_ENDPOINT_URL. Without PREFECT_API_URL, each campaign has a Prefect server of its own.
env: {}

# For credentials that come from a cloud's workload identity.
serviceAccountName: ""

# Each has a `cron`, a `file` with the text of the campaign, and optionally a `timezone`. Its key is a DNS label.
campaigns: {}

# For layers that are not on S3. They are mounted wherever layers are read.
volumes: []
volumeMounts: []

schedule:
  resources:
    requests: {cpu: 250m, memory: 2Gi}

serve:
  resources:
    requests: {cpu: 100m, memory: 1Gi}

dask:
  scheduler:
    resources:
      requests: {cpu: 500m, memory: 1Gi}
  workers:
    replicas: 2
    threads: 4
    resources:
      requests: {cpu: "4", memory: 4Gi}
      limits: {memory: 4Gi}
