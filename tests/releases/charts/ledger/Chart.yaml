apiVersion: v2
name: ledger
description: A random password, with a checksum that restarts its pods
version: 1.0.0
