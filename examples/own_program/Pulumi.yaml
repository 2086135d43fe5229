name: own-program
description: A Fleet inside a Pulumi program of your own
runtime: python
