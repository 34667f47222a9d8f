# Installs one pinned version of a vendor into the pod's own volume, before the program starts.
# Nothing on the host changes, so pods with different versions can share a node.
apiVersion: v1
kind: ConfigMap
metadata:
  name: omni-pack-keys
data:
  release.pub: |
    untrusted comment: replace this with the publisher's .pub file
---
apiVersion: v1
kind: Pod
metadata:
  name: inference
spec:
  initContainers:
    - name: operators
      # The program's own image, so that the package is checked against the CANN and glibc that will load it.
      image: &image registry.example.com/inference:1.0
      command:
        - omni-pack
        - install
        - https://packages.example.com/omni
        - --version=1.2.0
        - --soc=ascend910b
        - --trust=/keys/release.pub
        - --install-path=/operators
      env:
        - name: ASCEND_HOME_PATH
          value: /usr/local/Ascend/ascend-toolkit/latest
        - name: OMNI_PACK_HOME
          value: /scratch
        - name: TMPDIR
          value: /scratch
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
      volumeMounts:
        - { name: operators, mountPath: /operators }
        - { name: scratch, mountPath: /scratch }
        - { name: keys, mountPath: /keys, readOnly: true }
  containers:
    - name: server
      image: *image
      # The script adds the vendor to the image's ASCEND_CUSTOM_OPP_PATH and LD_LIBRARY_PATH, which `env` would replace.
      command: [sh, -c, '. /operators/vendors/omni/bin/set_env.bash && exec "$@"', sh]
      args: [python3, -m, my_server]
      resources:
        limits:
          huawei.com/Ascend910: "1"
      volumeMounts:
        # At the same path as above: the script names it.
        - { name: operators, mountPath: /operators, readOnly: true }
  volumes:
    - { name: operators, emptyDir: {} }
    - { name: scratch, emptyDir: {} }
    - { name: keys, configMap: { name: omni-pack-keys } }
