"""The fleet that stacks/Pulumi.<stack>.yaml describes."""

import pulumi

from moorage import Fleet

fleet = Fleet.from_stack("fleet")

pulumi.export("kubeconfig", fleet.kubeconfig)
