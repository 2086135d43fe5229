apiVersion: v2
name: dials
description: It has a CRD in crds/
version: 1.0.0
