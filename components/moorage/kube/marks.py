"""The labels and annotations that moorage and Karmada put on objects. All are stored data."""

PREFIX = "moorage.dev/"
REVISION = f"{PREFIX}revision"
"""On a template: a hash of it, its policy and its overrides. A new value applies a Lazy policy."""
OVERRIDES = f"{PREFIX}overrides"
"""On a template: which of the content-named override policies it takes."""
GENERATED = f"{PREFIX}generated"
TRANSITION = f"{PREFIX}transition"
NUDGE = f"{PREFIX}nudge"
DRAINED = f"{PREFIX}drained"
CONFIG = f"{PREFIX}config"
"""On a pod template: the ConfigMap or Secret whose change last rolled it."""
MANAGED_BY_STACK = f"{PREFIX}managed-by"
"""On a managed copy: the stack that last wrote it."""
FEDERATED_BY_STACK = f"{PREFIX}federated-by"
"""The same on a template or policy. On a copy it counts only until Karmada lets go."""

SKIP_AWAIT = "pulumi.com/skipAwait"
# moorage waits by itself. A provider that does not wait would leave a foreground deletion running.
NO_PROVIDER_WAITS = {SKIP_AWAIT: "true", "pulumi.com/deletionPropagationPolicy": "background"}
FIELD_MANAGER = "moorage"

KARMADA_MANAGED = "karmada.io/managed"
RETAIN_REPLICAS = "resourcetemplate.karmada.io/retain-replicas"
SKIP_NAMESPACE_COPY = "namespace.karmada.io/skip-auto-propagation"
# The Kubernetes provider's own switch, so that one word covers its resources and ours.
GIVE_UP = "PULUMI_K8S_DELETE_UNREACHABLE"
