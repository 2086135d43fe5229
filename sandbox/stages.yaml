# How kwok plays nodes and pods. No container runs; the image's name decides what a pod does.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-joins}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: .status.conditions, operator: DoesNotExist}
  next:
    statusTemplate: |
      conditions:
        - type: Ready
          status: "True"
          reason: KubeletReady
          lastHeartbeatTime: "{{ Now }}"
          lastTransitionTime: "{{ Now }}"
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-starts}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Pending]}
  delay:
    durationMilliseconds: 500
    durationFrom:
      expressionFrom: 'if any(.spec.containers[]; .image | contains("slow-start")) then "6s" else "500ms" end'
  next:
    statusTemplate: |
      {{ $ready := true }}
      {{ range .spec.containers }}
      {{ if contains "never-ready" .image }}{{ $ready = false }}{{ end }}
      {{ end }}
      phase: Running
      startTime: "{{ Now }}"
      podIP: "{{ index (PodIPsWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace) 0 }}"
      conditions:
        - {type: Initialized, status: "True", lastTransitionTime: "{{ Now }}"}
        {{ range list "ContainersReady" "Ready" }}
        - {type: {{ . }}, status: "{{ ternary "True" "False" $ready }}", lastTransitionTime: "{{ Now }}"}
        {{ end }}
      containerStatuses:
        {{ range .spec.containers }}
        - name: "{{ .name }}"
          image: "{{ .image }}"
          ready: {{ $ready }}
          restartCount: 0
          state: {running: {startedAt: "{{ Now }}"}}
        {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: job-pod-finishes}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: '.metadata.ownerReferences[]?.kind', operator: In, values: [Job]}
      - {key: '.status.conditions[]? | select(.type == "Ready") | .status', operator: In, values: ["True"]}
  delay: {durationMilliseconds: 500}
  next:
    statusTemplate: |
      phase: Succeeded
      conditions:
        - {type: Ready, status: "False", reason: PodCompleted}
      containerStatuses:
        {{ range .spec.containers }}
        - name: "{{ .name }}"
          image: "{{ .image }}"
          ready: false
          restartCount: 0
          state: {terminated: {exitCode: 0, reason: Completed, finishedAt: "{{ Now }}"}}
        {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-stops}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
  next: {delete: true}
