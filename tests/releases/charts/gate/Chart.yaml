apiVersion: v2
name: gate
description: A hook patches its webhook configuration
version: 1.0.0
