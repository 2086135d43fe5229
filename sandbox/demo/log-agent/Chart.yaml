apiVersion: v2
name: log-agent
description: The part of the demo's shop that Helm installed
version: 3.0.0
