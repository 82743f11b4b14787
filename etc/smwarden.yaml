# One file serves every member of one subnet. smwarden.yaml(5) lists every key.
# In paths, {node} and {cluster} are replaced, and relative ones start at this file's directory.
# Check it with: smwarden -c FILE config check

cluster: rail0

# From `smwarden keygen FILE`. Copy FILE to every member, and FILE.pub to the compute hosts.
key_file: /etc/smwarden/cluster.key

# Two to five SM nodes, best on different leaf switches.
#   address    on the management network; open it for both UDP and TCP
#   port_guid  as `ibstat -p` prints it
#   priority   as a standby; all different, and the highest ready one takes over
members:
  - {name: sm1, address: "192.0.2.1:9470", port_guid: "0x0002c90300000001", priority: 10}
  - {name: sm2, address: "192.0.2.2:9470", port_guid: "0x0002c90300000002", priority: 9}

# All that follows is optional, and shows the defaults unless it says otherwise.

#state_dir: /var/lib/smwarden/{cluster}   # also OpenSM's cache
#run_dir: /run/smwarden/{cluster}         # control.sock, opensm.pid, the effective opensm.conf

#fabric: infiniband    # roce has no ports and no OpenSM, and only recolors jobs
#mode: manage          # observe changes nothing; pacemaker lets Pacemaker choose the master
#master_priority: 15   # a master is raised to this once it has won, and so keeps the role
#hold_timeout: 60s     # how long to hold back when another master cannot be ruled out; or never

#opensm:
#  binary: /usr/sbin/opensm
#  config: /etc/opensm/opensm.conf        # never edited; see `smwarden config apply`
#  cache_dir: /var/cache/opensm           # observe mode reads per-port M_Keys here
#  log: /var/lib/smwarden/{cluster}/opensm.log
#  log_limit_mb: 64
#  replay_routes: true
#  keep_routes: true                      # a host's reboot moves no route, with the plugin
#  path_bridge: true                      # answer hosts' queries while OpenSM cannot
#  move_sm_lid: auto                      # the SM's LID follows the role, on dedicated ports

#health:
#  freeze_timeout: 600ms   # silent on both the fabric and the management network
#  hang_timeout: 10s       # OpenSM is idle and does not answer
#  busy_timeout: 10m       # OpenSM is computing and does not answer
#  init_timeout: 60s       # a responsive port is in Init, and OpenSM does not sweep

#links:
#  poll_interval: 60s      # read the counters of every link; or never
#  quarantine: advise      # auto disables bad links between switches

# Methods are tried in order. The second one here is an example.
#fencing:
#  - method: switch-port
#  - method: agent
#    agent: fence_ipmilan
#    options: {ip: "{target}-bmc", username: admin, lanplus: 1}
#    secrets_file: /etc/smwarden/bmc.secrets   # password=...

# Examples; none of these is set by default.
#hooks:
#  role_change: /etc/smwarden/on-role-change
#  host_link: /usr/share/smwarden/hooks/slurm-drain
#api:
#  tls_certificate: /etc/smwarden/tls.crt
#  tls_key: /etc/smwarden/tls.key
#qos:
#  classes:
#    - {name: priority, sl: 1, share: 80}
#    - {name: default, sl: 0, share: 20}
#  rules:
#    - {min_gpus: 256, class: priority}
#  agent_url: "http://{host}:9471"
