# Needs Kubernetes 1.30 or later, and the Secret and the ConfigMaps that docs/reference/deployment.md creates.

apiVersion: apps/v1
kind: Deployment
metadata:
  name: tallybit
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: tallybit }
  template:
    metadata:
      labels: { app.kubernetes.io/name: tallybit }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      automountServiceAccountToken: false
      # Kubernetes would add TALLYBIT_* variables for the Service, and tallybit reads flags from those.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: tallybit }
      containers:
        - name: tallybit
          # Build deploy/Dockerfile, push it to your registry, and name it here.
          image: tallybit:0.1.0
          env:
            - name: TALLYBIT_REDIS
              valueFrom:
                secretKeyRef: { name: tallybit, key: redis-url }
            - { name: TALLYBIT_CONFIG, value: /etc/tallybit/config/tallybit.toml }
            - { name: TALLYBIT_MIGRATIONS, value: /etc/tallybit/migrations }
            - { name: TALLYBIT_ENVOY_RULES, value: /etc/tallybit/envoy-rules }
            - { name: TALLYBIT_GRPC_LISTEN, value: "0.0.0.0:8081" }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: grpc, containerPort: 8081 }
          # Neither probe fails in a Redis outage: a restart would not mend it, and with every pod
          # removed no policy could fail open.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 3
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          # SIGTERM closes the listener, so it waits until the proxies have dropped this pod.
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { cpu: "2", memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Whole folders: a file mounted by subPath never changes, so it would never be reloaded.
          volumeMounts:
            - { name: config, mountPath: /etc/tallybit/config, readOnly: true }
            - { name: migrations, mountPath: /etc/tallybit/migrations, readOnly: true }
            - { name: envoy-rules, mountPath: /etc/tallybit/envoy-rules, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: tallybit-config }
        - name: migrations
          configMap: { name: tallybit-migrations }
        # Without it, the gRPC port limits nothing.
        - name: envoy-rules
          configMap: { name: tallybit-envoy-rules, optional: true }
        # A large import or export sorts through a temporary file.
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: tallybit
spec:
  selector: { app.kubernetes.io/name: tallybit }
  ports:
    - { name: http, port: 8080, targetPort: http }
    - { name: grpc, port: 8081, targetPort: grpc, appProtocol: kubernetes.io/h2c }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tallybit
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: tallybit }
