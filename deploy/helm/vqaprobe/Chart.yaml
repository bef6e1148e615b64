apiVersion: v2
name: vqaprobe
description: The vqaprobe service, with Triton beside it in each pod
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.29.0-0" # for sidecar containers
