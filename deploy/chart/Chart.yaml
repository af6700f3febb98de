apiVersion: v2
name: sower
description: Keeps add-ons on a fleet of Kubernetes clusters
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.31.0-0"
