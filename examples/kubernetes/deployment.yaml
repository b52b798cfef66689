apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: { app: web }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app: web }
    spec:
      terminationGracePeriodSeconds: 26 # From curfew plan.
      containers:
        - name: web
          image: my-app:1
          command: ["curfew", "-c", "/etc/curfew.toml"]
          ports:
            - { name: http, containerPort: 8000 }
            - { name: health, containerPort: 9000 }
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            periodSeconds: 1 # Three failures take less than stop_delay.
            failureThreshold: 3
          livenessProbe:
            httpGet: { path: /livez, port: health }
            timeoutSeconds: 3
