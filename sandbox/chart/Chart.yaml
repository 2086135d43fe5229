apiVersion: v2
name: karmada
description: A stand-in for Karmada's chart. It takes the same values; the sandbox runs what it installs.
version: 1.18.1
