# smwarden-agent on every node. NOT RUN ON A KUBERNETES CLUSTER: the tests run only its commands.
# docs/reference/smwarden-kube.md says how to make the image and the ConfigMap.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: smwarden-agent
  namespace: smwarden
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: smwarden-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: smwarden-agent}
    spec:
      # The leader pushes to port 9471 at the host's own name.
      hostNetwork: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: registry.example/smwarden-agent:0.2.0
          command: ["smwarden-agent", "serve", "--listen", "0.0.0.0:9471",
                    "--state-dir", "/var/lib/smwarden-agent",
                    "--public-key", "/etc/smwarden/cluster.key.pub",
                    "--leader", "http://sm1:9470", "--leader", "http://sm2:9470"]
          ports:
            - {name: push, containerPort: 9471}
          livenessProbe:
            tcpSocket: {port: push}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          # It runs as root only because the kubelet creates the host's directory for root.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: state, mountPath: /var/lib/smwarden-agent}
            - {name: keys, mountPath: /etc/smwarden, readOnly: true}
      volumes:
        - name: state
          hostPath: {path: /var/lib/smwarden-agent, type: DirectoryOrCreate}
        - name: keys
          configMap: {name: smwarden-public-keys}
