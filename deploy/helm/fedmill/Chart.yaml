apiVersion: v2
name: fedmill
description: fedmill's coordinators and workers, over a Postgres, a Redis and an S3 bucket that you provide
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
