# Mounts the image that `omni-pack image` wrote into an unchanged serving image. Needs image volumes with `subPath`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
spec:
  replicas: 8
  selector:
    matchLabels: { app: inference }
  strategy:
    # A new pod needs the NPU of an old one.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 25% }
  template:
    metadata:
      labels: { app: inference }
    spec:
      containers:
        - name: server
          image: registry.example.com/inference:1.0
          command: [sh, -c, '. /opt/omni-pack/vendors/omni/bin/set_env.bash && exec "$@"', sh]
          args: [python3, -m, my_server]
          readinessProbe:
            httpGet: { path: /health, port: 8000 }
          resources:
            limits:
              huawei.com/Ascend910: "1"
          volumeMounts:
            # At the path that it has in the image: the script names it.
            - { name: operators, mountPath: /opt/omni-pack, subPath: opt/omni-pack, readOnly: true }
      volumes:
        - name: operators
          image:
            reference: registry.example.com/omni:1.2.0
