"""Run the stand-in's controllers or its agent. The flags are those of Karmada's programs."""

import argparse
import logging
import os
from pathlib import Path

from sandbox.api import Access, Api
from sandbox.karmada.standin import admission, agent
from sandbox.karmada.standin.bindings import Dispatcher, Scheduler
from sandbox.karmada.standin.clusters import ClusterController
from sandbox.karmada.standin.detector import Detector
from sandbox.karmada.standin.namespaces import NamespaceSync
from sandbox.karmada.standin.plane import Plane
from sandbox.karmada.standin.status import Aggregator


def _connect(kubeconfig: str) -> Api:
    return Api(Access.from_kubeconfig(Path(kubeconfig).read_text()), "karmada-controller-manager")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["controllers", "agent"])
    parser.add_argument("--kubeconfig", "--karmada-kubeconfig", required=True)
    parser.add_argument("--cert-dir", type=Path)
    parser.add_argument("--secure-port", type=int)
    parser.add_argument("--cluster-name")
    parser.add_argument("--cluster-api-endpoint", default="")
    parser.add_argument("--report-secrets", default="")
    flags, _ = parser.parse_known_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    api = _connect(flags.kubeconfig)
    if flags.part == "agent":
        member, report = _connect(os.environ["KUBECONFIG"]), flags.report_secrets != "None"
        agent.run_forever(api, member, flags.cluster_name, flags.cluster_api_endpoint, report)
    else:
        plane = Plane(api)
        for start in (
            ClusterController,
            NamespaceSync,
            Detector,
            Dispatcher,
            Scheduler,
            Aggregator,
        ):
            start(plane)
        admission.serve_forever(flags.secure_port, flags.cert_dir)


main()
