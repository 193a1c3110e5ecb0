# To use a managed Redis or Valkey instead, leave this file out and change KEEPSIGHT_REDIS.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: keepsight-redis
spec:
  serviceName: keepsight-redis
  selector:
    matchLabels: {app.kubernetes.io/name: keepsight-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: keepsight-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: docker.io/library/redis:7-alpine
          args: [--save, "10 1", --maxmemory, 1gb, --maxmemory-policy, noeviction]
          ports:
            - {name: redis, containerPort: 6379}
          volumeMounts:
            - {name: checkpoints, mountPath: /data}
          resources: # saving forks, which can double the memory in use
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 2560Mi}
          readinessProbe:
            exec:
              command: [redis-cli, ping]
            periodSeconds: 2
          livenessProbe:
            tcpSocket: {port: redis}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
  volumeClaimTemplates:
    - metadata:
        name: checkpoints
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: keepsight-redis
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: keepsight-redis}
  ports:
    - {name: redis, port: 6379}
---
# Redis has no password here, so only the replicas may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: keepsight-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: keepsight-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: keepsight}
      ports:
        - port: redis
