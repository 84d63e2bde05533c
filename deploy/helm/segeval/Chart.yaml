apiVersion: v2
name: segeval
description: Scheduled segeval campaigns on a Dask cluster, with their API and metrics
version: 0.2.0
appVersion: 0.2.0
