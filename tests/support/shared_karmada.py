"""One control plane for the many tests that only need there to be one."""

from tests.support.projects import Project, hosted, reached

MEMBERS = {"west": "push", "east": "pull", "edge": "push"}


class SharedKarmada:
    def __init__(self, box, folder):
        self.project = Project(box, folder / "plane", reached(host=None, **MEMBERS), hosted(box))
        self.kubeconfig = folder / "kubeconfig"
        self.installed = False

    def install(self):
        if not self.installed:
            self.installed = True
            self.kubeconfig.write_text(self.project.up().outputs["kubeconfig"])

    def uninstall(self):
        if self.installed:
            self.installed = False
            self.project.succeed("destroy")
