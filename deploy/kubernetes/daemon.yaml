apiVersion: v1
kind: Service
metadata:
  name: tuned
  labels: {app.kubernetes.io/name: tuned-daemon}
spec:
  selector: {app.kubernetes.io/name: tuned-daemon}
  ports:
    - {name: https, port: 9190, targetPort: https}
---
# The database has one writer, and a StatefulSet never runs two pods of one name.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tuned
  labels: {app.kubernetes.io/name: tuned-daemon}
spec:
  serviceName: tuned
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tuned-daemon}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tuned-daemon}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: daemon
          image: tuned-daemon
          args:
            - serve
            - --no-local
            - --listen=0.0.0.0:9190
            - --db=/var/lib/tuned/tuned.db
            - --token-file=/etc/tuned/token/token
            - --tls-cert=/etc/tuned/tls/tls.crt
            - --tls-key=/etc/tuned/tls/tls.key
          ports:
            - {name: https, containerPort: 9190}
          startupProbe:
            httpGet: {path: /health, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /health, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          # It searches and compiles for all runners.
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {cpu: "4", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: records, mountPath: /var/lib/tuned}
            - {name: token, mountPath: /etc/tuned/token, readOnly: true}
            - {name: tls, mountPath: /etc/tuned/tls, readOnly: true}
            - {name: temporary, mountPath: /tmp}
      volumes:
        - name: token
          secret: {secretName: tuned-token, defaultMode: 0440}
        - name: tls
          secret: {secretName: tuned-tls, defaultMode: 0440}
        - name: temporary
          emptyDir: {}
  # Block storage: SQLite's write-ahead log does not work over NFS.
  volumeClaimTemplates:
    - metadata:
        name: records
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
