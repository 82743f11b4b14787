# A pod whose traffic takes its job's class. NOT RUN ON A KUBERNETES CLUSTER: the tests run only
# its commands. Report the job first: smwarden job add train-42 --gpus 512 --hosts 'gpu[001-064]'
apiVersion: v1
kind: Pod
metadata:
  name: train-42-0
  labels: {smwarden-job: train-42}
spec:
  restartPolicy: Never
  # Leaves the library and the job's variables for the workload, whose image needs only a shell.
  initContainers:
    - name: qos
      image: registry.example/smwarden-agent:0.2.0
      command: ["sh", "-c",
                "cp /usr/lib/smwarden/libsmwarden-sl.so /smwarden/ && smwarden-agent env \"$JOB\" --state-dir /var/lib/smwarden-agent --library /smwarden/libsmwarden-sl.so >/smwarden/env"]
      env:
        - name: JOB
          valueFrom:
            fieldRef: {fieldPath: "metadata.labels['smwarden-job']"}
      volumeMounts:
        - {name: agent, mountPath: /var/lib/smwarden-agent, readOnly: true}
        - {name: qos, mountPath: /smwarden}
  containers:
    - name: train
      image: registry.example/train:1
      command: ["sh", "-c", ". /smwarden/env && exec \"$@\"", "-"]
      args: ["python", "train.py"]
      # Add the GPU and RDMA resources that your device plugins offer.
      volumeMounts:
        - {name: qos, mountPath: /smwarden, readOnly: true}
  volumes:
    - name: agent
      hostPath: {path: /var/lib/smwarden-agent, type: DirectoryOrCreate}
    - name: qos
      emptyDir: {}
