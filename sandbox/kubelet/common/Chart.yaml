apiVersion: v2
name: common
description: The two helpers that Karmada's chart takes from its dependency, which a checkout lacks.
type: library
version: 2.0.0
