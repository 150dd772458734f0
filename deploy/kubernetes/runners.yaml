# Runners dial out, so they need no Service. For each kind of node, copy this under another name and label,
# with a nodeSelector that picks the kind.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tuned-runners
  labels: {app.kubernetes.io/name: tuned-runner}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: tuned-runner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tuned-runner}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/arch: amd64}
      # Cores of its own still share the node's cache and memory with their neighbours.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchExpressions:
                    - {key: app.kubernetes.io/name, operator: In, values: [tuned-runner, tuned-daemon]}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: runner
          image: tuned-runner
          args:
            - --server=https://tuned:9190
            - --token-file=/etc/tuned/token/token
            - --ca-file=/etc/tuned/tls/ca.crt
          # Whole cores, and limits equal to requests: the kubelet's static CPU policy then reserves them.
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {cpu: "4", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: token, mountPath: /etc/tuned/token, readOnly: true}
            - {name: tls, mountPath: /etc/tuned/tls, readOnly: true}
      volumes:
        - name: token
          secret: {secretName: tuned-token, defaultMode: 0440}
        # Only the authority's certificate: a runner executes what it is sent, and must not hold the key.
        - name: tls
          secret:
            secretName: tuned-tls
            items:
              - {key: ca.crt, path: ca.crt}
