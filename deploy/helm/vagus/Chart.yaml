apiVersion: v2
name: vagus
description: The Vagus MCP gateway, as replicas behind nginx, with optional workers.
type: application
version: 0.2.0
kubeVersion: ">=1.27.0-0"
