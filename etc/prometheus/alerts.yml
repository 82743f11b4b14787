# Every member reports the whole cluster, so most rules merge their views by cluster.
# Set the external label smwarden_manual to the address at which you serve the docs folder.
groups:
  - name: smwarden
    rules:
      - alert: SmwardenNoMaster
        expr: max by (cluster) (smwarden_subnet_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No master serves {{ $labels.cluster }}."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardennomaster'

      - alert: SmwardenSeveralMasters
        expr: max by (cluster) (smwarden_masters_seen) > 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }} has more than one master."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenseveralmasters'

      - alert: SmwardenFabricSplit
        expr: max by (cluster) (smwarden_smaller_side) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A member of {{ $labels.cluster }} is cut off from most of the fabric."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenfabricsplit'

      - alert: SmwardenFlapping
        expr: max by (cluster) (smwarden_unhealthy_masters) >= 2
        labels: {severity: critical}
        annotations:
          summary: "Masters of {{ $labels.cluster }} keep being killed for doing no work."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenflapping'

      - alert: SmwardenFenceFailed
        expr: sum by (cluster) (increase(smwarden_fence_attempts_total{result="failed"}[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A fence failed in {{ $labels.cluster }}."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenfencefailed'

      - alert: SmwardenCannotFailOver
        expr: |
          max by (cluster) (smwarden_failover_ready) == 0
          unless on (cluster) (smwarden_paused == 1 or smwarden_info{mode="observe"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No standby of {{ $labels.cluster }} is ready to take over."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardencannotfailover'

      - alert: SmwardenFailedOver
        expr: |
          sum by (cluster, cause) (
            increase(smwarden_failovers_total{cause!~"start|handover"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} failed over; the cause was {{ $labels.cause }}."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenfailedover'

      - alert: SmwardenSupervisorDown
        expr: up{job="smwarden"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "smwardend at {{ $labels.instance }} does not answer."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardensupervisordown'

      - alert: SmwardenPeerSilent
        expr: |
          min by (cluster, member) (smwarden_member_heard) == 0
          unless on (cluster, member) smwarden_member_drained == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Heartbeats of {{ $labels.member }} in {{ $labels.cluster }} do not arrive."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenpeersilent'

      - alert: SmwardenMemberNotReady
        expr: |
          max by (cluster, member) (smwarden_member_ready) == 0
          unless on (cluster, member) smwarden_member_drained == 1
          unless on (cluster) smwarden_info{mode="observe"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.member }} in {{ $labels.cluster }} is not ready."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenmembernotready'

      - alert: SmwardenBridgeNotArmed
        expr: min by (cluster, instance) (smwarden_bridge_armed) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The path bridge of {{ $labels.cluster }} at {{ $labels.instance }} is not armed."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenbridgenotarmed'

      - alert: SmwardenFenced
        expr: max by (cluster) (smwarden_fences_standing) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A node in {{ $labels.cluster }} is fenced."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenfenced'

      - alert: SmwardenStranger
        expr: max by (cluster) (smwarden_strangers) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "An SM that is not a member runs on {{ $labels.cluster }}."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenstranger'

      - alert: SmwardenPaused
        expr: max by (cluster) (smwarden_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} has been paused for an hour."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenpaused'

      - alert: SmwardenLeftDrained
        expr: max by (cluster, member) (smwarden_member_drained) == 1
        for: 8h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.member }} in {{ $labels.cluster }} has been drained for eight hours."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenleftdrained'

      - alert: SmwardenReplicationLag
        expr: max by (cluster, instance) (smwarden_replication_lag_seconds) > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lacks the latest state of {{ $labels.cluster }}."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenreplicationlag'

      - alert: SmwardenStateDirectory
        expr: min by (cluster, instance) (smwarden_state_dir_ok) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The state directory of {{ $labels.cluster }} at {{ $labels.instance }} is full, read-only or damaged."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenstatedirectory'

      - alert: SmwardenMessagesRejected
        expr: |
          sum by (cluster, instance, reason) (
            rate(smwarden_peer_messages_rejected_total{reason!="stale"}[5m])
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejects messages for {{ $labels.cluster }} as {{ $labels.reason }}."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenmessagesrejected'

      - alert: SmwardenProbeLoss
        expr: |
          sum by (cluster, instance) (rate(smwarden_probes_lost_total[5m]))
          / sum by (cluster, instance) (rate(smwarden_probes_total[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses over a tenth of its probes on {{ $labels.cluster }}."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenprobeloss'

      - alert: SmwardenSweepsFailing
        expr: sum by (cluster) (increase(smwarden_sweeps_total{result="failed"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "OpenSM's sweeps of {{ $labels.cluster }} keep ending with errors."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardensweepsfailing'

      - alert: SmwardenFabricOpenOrUnrouted
        expr: max by (cluster, kind) (smwarden_opensm_complaint{kind=~"partitions|unrouted"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "OpenSM cannot configure {{ $labels.cluster }}: {{ $labels.kind }}."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenfabricopenorunrouted'

      - alert: SmwardenRoutesFaulty
        expr: max by (cluster) (smwarden_routes_faulty) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: On {{ $labels.cluster }}, hosts lack routes or there is a credit loop.
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenroutesfaulty'

      - alert: SmwardenKeysWithheld
        expr: max by (cluster, instance) (smwarden_keys_withheld) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} lacks the partitions that are in force on {{ $labels.cluster }}."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenkeyswithheld'

      - alert: SmwardenTenantHostLost
        expr: max by (cluster) (smwarden_tenant_hosts_lost) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A replaced adapter has taken a host of {{ $labels.cluster }} out of its tenant."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardentenanthostlost'

      - alert: SmwardenOpenSMComplains
        expr: max by (cluster, kind) (smwarden_opensm_complaint{kind!~"partitions|unrouted"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "OpenSM does not run {{ $labels.cluster }} as configured: {{ $labels.kind }}."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenopensmcomplains'

      - alert: SmwardenFaultyLinks
        expr: max by (cluster, link, host) (smwarden_link_trouble{condition="faulty"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.cluster }}, {{ $labels.link }} is degraded, flapping or stuck."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenfaultylinks'

      - alert: SmwardenSwitchLost
        expr: max by (cluster, switch) (smwarden_switch_lost)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cluster }} has lost the switch {{ $labels.switch }}."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenswitchlost'

      - alert: SmwardenUplinksLost
        expr: max by (cluster, link) (smwarden_link_trouble{condition="lost"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cluster }} has lost the link {{ $labels.link }}."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenuplinkslost'

      - alert: SmwardenBadLinks
        expr: max by (cluster, link, host) (smwarden_link_trouble{condition="bad"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.cluster }}, {{ $labels.link }} is bad."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenbadlinks'

      - alert: SmwardenCongestion
        expr: max by (cluster, port, link) (smwarden_congestion_wait_ratio)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.cluster }}, lasting congestion starts at {{ $labels.port }}."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardencongestion'

      - alert: SmwardenLinksNotPolled
        expr: |
          min by (cluster) (smwarden_links_stale) > 0
          or min by (cluster) (smwarden_links{condition="unknown"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The link counters of {{ $labels.cluster }} are not being read."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenlinksnotpolled'

      - alert: SmwardenExportFailing
        expr: max by (cluster) (smwarden_topology_failing_exports) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A topology export of {{ $labels.cluster }} fails."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenexportfailing'

      - alert: SmwardenQosNotRecoloring
        expr: |
          max by (cluster) (smwarden_qos_recoloring) == 0
          and on (cluster) smwarden_qos_enabled == 1
          unless on (cluster) smwarden_info{mode="observe"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "QoS is configured on {{ $labels.cluster }}, but jobs are not recolored."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenqosnotrecoloring'

      - alert: SmwardenQosTablesDiffer
        expr: max by (cluster) (smwarden_qos_ports_differing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Lane tables on {{ $labels.cluster }} are not as planned."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenqostablesdiffer'

      - alert: SmwardenQosHostsBehind
        expr: |
          max by (cluster, host) (smwarden_qos_host_behind_seconds) > 600
          and on (cluster) smwarden_qos_enabled == 1
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.cluster }}, {{ $labels.host }} has lacked its QoS document for ten minutes."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenqoshostsbehind'

      - alert: SmwardenQosFaultyJobs
        expr: max by (cluster, fault) (smwarden_qos_faulty_jobs) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A job on {{ $labels.cluster }} is {{ $labels.fault }}; see smwarden job list."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenqosfaultyjobs'

      - alert: SmwardenRoceCheckFails
        expr: max by (cluster) (smwarden_qos_roce_failing_hosts) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Hosts of {{ $labels.cluster }} fail the RoCE check; see smwarden doctor."
          runbook_url: '{{ or $externalLabels.smwarden_manual "file:///usr/share/doc/smwarden/docs" }}/reference/runbook.md#smwardenrocecheckfails'
