# The app's image is made by the Dockerfile beside this file. The sidecar runs the same image as the
# same user, so it can read the captures. It takes Kubernetes 1.29, which ends it after the app.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  selector:
    matchLabels: { app: app }
  template:
    metadata:
      labels: { app: app }
    spec:
      volumes:
        - name: captures
          emptyDir: { sizeLimit: 600Mi }
      containers:
        - name: app
          image: your-app:profiled
          volumeMounts:
            - { name: captures, mountPath: /var/lib/ljprof }
      initContainers:
        - name: ljprof-push
          image: your-app:profiled
          restartPolicy: Always
          command: [ljprof, push, /var/lib/ljprof, --follow]
          args: [--to=http://pyroscope:4040, --service=app, --tag=namespace=$(NAMESPACE)]
          env:
            - { name: LJPROF, value: "off" }
            - name: NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - name: LJPROF_PUSH_TOKEN
              valueFrom: { secretKeyRef: { name: pyroscope, key: token, optional: true } }
          volumeMounts:
            - { name: captures, mountPath: /var/lib/ljprof }
          resources:
            requests: { cpu: 10m, memory: 32Mi }
