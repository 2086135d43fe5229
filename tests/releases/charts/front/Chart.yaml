apiVersion: v2
name: front
description: The chart's version is a label of its pods
version: 1.0.0
