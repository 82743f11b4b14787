apiVersion: v2
name: smwarden-kube
description: InfiniBand topology and traffic classes for Kubernetes, from smwarden's members
type: application
version: 0.2.0
appVersion: 0.2.0
