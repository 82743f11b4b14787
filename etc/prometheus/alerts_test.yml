# promtool test rules alerts_test.yml
# In each case rail0 must alert, though not before its time, and rail1 must not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: SmwardenNoMaster
    interval: 1m
    input_series:
      - series: smwarden_subnet_up{cluster="rail0", instance="sm1"}
        values: 0+0x6
      - series: smwarden_subnet_up{cluster="rail1", instance="sm1"}
        values: 0+0x6
      - series: smwarden_subnet_up{cluster="rail1", instance="sm2"}
        values: 1+0x6
    alert_rule_test:
      - {eval_time: 0m, alertname: SmwardenNoMaster, exp_alerts: []}
      - eval_time: 3m
        alertname: SmwardenNoMaster
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: critical}
            exp_annotations:
              summary: No master serves rail0.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardennomaster

  - name: SmwardenSeveralMasters
    interval: 1m
    input_series:
      - series: smwarden_masters_seen{cluster="rail0", instance="sm1"}
        values: 2+0x6
      - series: smwarden_masters_seen{cluster="rail1", instance="sm1"}
        values: 1+0x6
      - series: smwarden_masters_seen{cluster="rail1", instance="sm2"}
        values: 1+0x6
    alert_rule_test:
      - {eval_time: 0m, alertname: SmwardenSeveralMasters, exp_alerts: []}
      - eval_time: 3m
        alertname: SmwardenSeveralMasters
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: critical}
            exp_annotations:
              summary: rail0 has more than one master.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenseveralmasters

  - name: SmwardenFabricSplit
    interval: 1m
    input_series:
      - series: smwarden_smaller_side{cluster="rail0", instance="sm1"}
        values: 1+0x7
      - series: smwarden_smaller_side{cluster="rail1", instance="sm1"}
        values: 0+0x7
    alert_rule_test:
      - {eval_time: 1m, alertname: SmwardenFabricSplit, exp_alerts: []}
      - eval_time: 4m
        alertname: SmwardenFabricSplit
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: critical}
            exp_annotations:
              summary: A member of rail0 is cut off from most of the fabric.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenfabricsplit

  - name: SmwardenFlapping
    interval: 1m
    input_series:
      - series: smwarden_unhealthy_masters{cluster="rail0", instance="sm1"}
        values: 2+0x5
      - series: smwarden_unhealthy_masters{cluster="rail1", instance="sm1"}
        values: 1+0x5
    alert_rule_test:
      - eval_time: 2m
        alertname: SmwardenFlapping
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: critical}
            exp_annotations:
              summary: Masters of rail0 keep being killed for doing no work.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenflapping

  - name: SmwardenFenceFailed
    interval: 1m
    input_series:
      - series: smwarden_fence_attempts_total{cluster="rail0", instance="sm1", result="failed"}
        values: 0+1x5
      - series: smwarden_fence_attempts_total{cluster="rail1", instance="sm1", result="ok"}
        values: 0+1x5
      - series: smwarden_fence_attempts_total{cluster="rail1", instance="sm1", result="failed"}
        values: 3+0x5
    alert_rule_test:
      - eval_time: 2m
        alertname: SmwardenFenceFailed
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: critical}
            exp_annotations:
              summary: A fence failed in rail0.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenfencefailed

  - name: SmwardenCannotFailOver
    interval: 1m
    input_series:
      - series: smwarden_failover_ready{cluster="rail0", instance="sm1"}
        values: 0+0x20
      - series: smwarden_paused{cluster="rail0", instance="sm1"}
        values: 0+0x20
      - series: smwarden_failover_ready{cluster="rail1", instance="sm1"}
        values: 0+0x20
      - series: smwarden_paused{cluster="rail1", instance="sm1"}
        values: 1+0x20
    alert_rule_test:
      - {eval_time: 14m, alertname: SmwardenCannotFailOver, exp_alerts: []}
      - eval_time: 17m
        alertname: SmwardenCannotFailOver
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: warning}
            exp_annotations:
              summary: No standby of rail0 is ready to take over.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardencannotfailover

  - name: SmwardenFailedOver
    interval: 1m
    input_series:
      - series: smwarden_failovers_total{cluster="rail0", instance="sm1", cause="frozen"}
        values: 0+1x5
      - series: smwarden_failovers_total{cluster="rail1", instance="sm1", cause="handover"}
        values: 0+1x5
    alert_rule_test:
      - eval_time: 2m
        alertname: SmwardenFailedOver
        exp_alerts:
          - exp_labels: {cluster: rail0, cause: frozen, severity: warning}
            exp_annotations:
              summary: rail0 failed over; the cause was frozen.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenfailedover

  - name: SmwardenSupervisorDown
    interval: 1m
    input_series:
      - series: up{job="smwarden", instance="sm1"}
        values: 0+0x10
      - series: up{job="smwarden", instance="sm2"}
        values: 1+0x10
      - series: up{job="node", instance="sm1"}
        values: 0+0x10
    alert_rule_test:
      - {eval_time: 4m, alertname: SmwardenSupervisorDown, exp_alerts: []}
      - eval_time: 7m
        alertname: SmwardenSupervisorDown
        exp_alerts:
          - exp_labels: {job: smwarden, instance: sm1, severity: warning}
            exp_annotations:
              summary: smwardend at sm1 does not answer.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardensupervisordown

  - name: SmwardenPeerSilent
    interval: 1m
    input_series:
      - series: smwarden_member_heard{cluster="rail0", instance="sm1", member="sm2"}
        values: 0+0x10
      - series: smwarden_member_heard{cluster="rail0", member="sm2", instance="sm2"}
        values: 1+0x10
      - series: smwarden_member_heard{cluster="rail1", instance="sm1", member="sm2"}
        values: 0+0x10
      - series: smwarden_member_drained{cluster="rail1", instance="sm1", member="sm2"}
        values: 1+0x10
    alert_rule_test:
      - {eval_time: 4m, alertname: SmwardenPeerSilent, exp_alerts: []}
      - eval_time: 7m
        alertname: SmwardenPeerSilent
        exp_alerts:
          - exp_labels: {cluster: rail0, member: sm2, severity: warning}
            exp_annotations:
              summary: Heartbeats of sm2 in rail0 do not arrive.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenpeersilent

  - name: SmwardenMemberNotReady
    interval: 1m
    input_series:
      - series: smwarden_member_ready{cluster="rail0", instance="sm1", member="sm2"}
        values: 0+0x20
      - series: smwarden_member_drained{cluster="rail0", instance="sm1", member="sm2"}
        values: 0+0x20
      - series: smwarden_member_ready{cluster="rail1", instance="sm1", member="sm2"}
        values: 0+0x20
      - series: smwarden_info{cluster="rail1", instance="sm1", mode="observe"}
        values: 1+0x20
    alert_rule_test:
      - {eval_time: 14m, alertname: SmwardenMemberNotReady, exp_alerts: []}
      - eval_time: 17m
        alertname: SmwardenMemberNotReady
        exp_alerts:
          - exp_labels: {cluster: rail0, member: sm2, severity: warning}
            exp_annotations:
              summary: sm2 in rail0 is not ready.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenmembernotready

  - name: SmwardenBridgeNotArmed
    interval: 1m
    input_series:
      - series: smwarden_bridge_armed{cluster="rail0", instance="sm2"}
        values: 0+0x20
      - series: smwarden_bridge_armed{cluster="rail1", instance="sm2"}
        values: 0+0x9 1+0x10
    alert_rule_test:
      - {eval_time: 14m, alertname: SmwardenBridgeNotArmed, exp_alerts: []}
      - eval_time: 17m
        alertname: SmwardenBridgeNotArmed
        exp_alerts:
          - exp_labels: {cluster: rail0, instance: sm2, severity: warning}
            exp_annotations:
              summary: The path bridge of rail0 at sm2 is not armed.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenbridgenotarmed

  - name: SmwardenFenced
    interval: 1m
    input_series:
      - series: smwarden_fences_standing{cluster="rail0", instance="sm1"}
        values: 1+0x6
      - series: smwarden_fences_standing{cluster="rail1", instance="sm1"}
        values: 0+0x6
    alert_rule_test:
      - {eval_time: 0m, alertname: SmwardenFenced, exp_alerts: []}
      - eval_time: 3m
        alertname: SmwardenFenced
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: warning}
            exp_annotations:
              summary: A node in rail0 is fenced.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenfenced

  - name: SmwardenStranger
    interval: 1m
    input_series:
      - series: smwarden_strangers{cluster="rail0", instance="sm1"}
        values: 1+0x7
      - series: smwarden_strangers{cluster="rail1", instance="sm1"}
        values: 0+0x7
    alert_rule_test:
      - {eval_time: 1m, alertname: SmwardenStranger, exp_alerts: []}
      - eval_time: 4m
        alertname: SmwardenStranger
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: warning}
            exp_annotations:
              summary: An SM that is not a member runs on rail0.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenstranger

  - name: SmwardenPaused
    interval: 1m
    input_series:
      - series: smwarden_paused{cluster="rail0", instance="sm1"}
        values: 1+0x65
      - series: smwarden_paused{cluster="rail1", instance="sm1"}
        values: 0+0x65
    alert_rule_test:
      - {eval_time: 59m, alertname: SmwardenPaused, exp_alerts: []}
      - eval_time: 62m
        alertname: SmwardenPaused
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: warning}
            exp_annotations:
              summary: rail0 has been paused for an hour.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenpaused

  - name: SmwardenLeftDrained
    interval: 1m
    input_series:
      - series: smwarden_member_drained{cluster="rail0", instance="sm1", member="sm2"}
        values: 1+0x485
      - series: smwarden_member_drained{cluster="rail1", instance="sm1", member="sm2"}
        values: 0+0x485
    alert_rule_test:
      - {eval_time: 479m, alertname: SmwardenLeftDrained, exp_alerts: []}
      - eval_time: 482m
        alertname: SmwardenLeftDrained
        exp_alerts:
          - exp_labels: {cluster: rail0, member: sm2, severity: info}
            exp_annotations:
              summary: sm2 in rail0 has been drained for eight hours.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenleftdrained

  - name: SmwardenReplicationLag
    interval: 1m
    input_series:
      - series: smwarden_replication_lag_seconds{cluster="rail0", instance="sm1"}
        values: 45+0x7
      - series: smwarden_replication_lag_seconds{cluster="rail1", instance="sm1"}
        values: 30+0x7
    alert_rule_test:
      - {eval_time: 1m, alertname: SmwardenReplicationLag, exp_alerts: []}
      - eval_time: 4m
        alertname: SmwardenReplicationLag
        exp_alerts:
          - exp_labels: {cluster: rail0, instance: sm1, severity: warning}
            exp_annotations:
              summary: sm1 lacks the latest state of rail0.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenreplicationlag

  - name: SmwardenStateDirectory
    interval: 1m
    input_series:
      - series: smwarden_state_dir_ok{cluster="rail0", instance="sm1"}
        values: 0+0x10
      - series: smwarden_state_dir_ok{cluster="rail1", instance="sm1"}
        values: 1+0x10
    alert_rule_test:
      - {eval_time: 4m, alertname: SmwardenStateDirectory, exp_alerts: []}
      - eval_time: 7m
        alertname: SmwardenStateDirectory
        exp_alerts:
          - exp_labels: {cluster: rail0, instance: sm1, severity: warning}
            exp_annotations:
              summary: The state directory of rail0 at sm1 is full, read-only or damaged.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenstatedirectory

  - name: SmwardenMessagesRejected
    interval: 1m
    input_series:
      - series: smwarden_peer_messages_rejected_total{cluster="rail0", instance="sm1", reason="unauthentic"}
        values: 0+600x15
      - series: smwarden_peer_messages_rejected_total{cluster="rail1", instance="sm1", reason="stale"}
        values: 0+600x15
    alert_rule_test:
      - {eval_time: 9m, alertname: SmwardenMessagesRejected, exp_alerts: []}
      - eval_time: 12m
        alertname: SmwardenMessagesRejected
        exp_alerts:
          - exp_labels: {cluster: rail0, instance: sm1, reason: unauthentic, severity: warning}
            exp_annotations:
              summary: sm1 rejects messages for rail0 as unauthentic.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenmessagesrejected

  - name: SmwardenProbeLoss
    interval: 1m
    input_series:
      - series: smwarden_probes_total{cluster="rail0", instance="sm1"}
        values: 0+600x20
      - series: smwarden_probes_lost_total{cluster="rail0", instance="sm1"}
        values: 0+90x20
      - series: smwarden_probes_total{cluster="rail1", instance="sm1"}
        values: 0+600x20
      - series: smwarden_probes_lost_total{cluster="rail1", instance="sm1"}
        values: 0+30x20
    alert_rule_test:
      - {eval_time: 14m, alertname: SmwardenProbeLoss, exp_alerts: []}
      - eval_time: 17m
        alertname: SmwardenProbeLoss
        exp_alerts:
          - exp_labels: {cluster: rail0, instance: sm1, severity: warning}
            exp_annotations:
              summary: sm1 loses over a tenth of its probes on rail0.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenprobeloss

  - name: SmwardenSweepsFailing
    interval: 1m
    input_series:
      - series: smwarden_sweeps_total{cluster="rail0", instance="sm1", result="failed"}
        values: 0+2x15
      - series: smwarden_sweeps_total{cluster="rail1", instance="sm1", result="ok"}
        values: 0+2x15
      - series: smwarden_sweeps_total{cluster="rail1", instance="sm1", result="failed"}
        values: 4+0x15
    alert_rule_test:
      - {eval_time: 9m, alertname: SmwardenSweepsFailing, exp_alerts: []}
      - eval_time: 12m
        alertname: SmwardenSweepsFailing
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: warning}
            exp_annotations:
              summary: OpenSM's sweeps of rail0 keep ending with errors.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardensweepsfailing

  - name: SmwardenFabricOpenOrUnrouted
    interval: 1m
    input_series:
      - series: smwarden_opensm_complaint{cluster="rail0", instance="sm1", kind="partitions"}
        values: 0 1+0x10
      - series: smwarden_opensm_complaint{cluster="rail1", instance="sm1", kind="fallback"}
        values: 0 1+0x10
    alert_rule_test:
      - {eval_time: 0m, alertname: SmwardenFabricOpenOrUnrouted, exp_alerts: []}
      - eval_time: 3m
        alertname: SmwardenFabricOpenOrUnrouted
        exp_alerts:
          - exp_labels: {cluster: rail0, kind: partitions, severity: critical}
            exp_annotations:
              summary: "OpenSM cannot configure rail0: partitions."
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenfabricopenorunrouted

  - name: SmwardenRoutesFaulty
    interval: 1m
    input_series:
      - series: smwarden_routes_faulty{cluster="rail0", instance="sm1"}
        values: 0 1+0x10
      - series: smwarden_routes_faulty{cluster="rail1", instance="sm1"}
        values: 0 1 0+0x9
    alert_rule_test:
      - {eval_time: 1m, alertname: SmwardenRoutesFaulty, exp_alerts: []}
      - eval_time: 3m
        alertname: SmwardenRoutesFaulty
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: critical}
            exp_annotations:
              summary: On rail0, hosts lack routes or there is a credit loop.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenroutesfaulty

  - name: SmwardenKeysWithheld
    interval: 1m
    input_series:
      - series: smwarden_keys_withheld{cluster="rail0", instance="sm1"}
        values: 0 1+0x10
      - series: smwarden_keys_withheld{cluster="rail0", instance="sm2"}
        values: 0 1 0+0x9
    alert_rule_test:
      - {eval_time: 2m, alertname: SmwardenKeysWithheld, exp_alerts: []}
      - eval_time: 4m
        alertname: SmwardenKeysWithheld
        exp_alerts:
          - exp_labels: {cluster: rail0, instance: sm1, severity: critical}
            exp_annotations:
              summary: sm1 lacks the partitions that are in force on rail0.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenkeyswithheld

  - name: SmwardenTenantHostLost
    interval: 1m
    input_series:
      - series: smwarden_tenant_hosts_lost{cluster="rail0", instance="sm1"}
        values: 0 2+0x10
      - series: smwarden_tenant_hosts_lost{cluster="rail1", instance="sm1"}
        values: 0+0x11
    alert_rule_test:
      - {eval_time: 4m, alertname: SmwardenTenantHostLost, exp_alerts: []}
      - eval_time: 7m
        alertname: SmwardenTenantHostLost
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: warning}
            exp_annotations:
              summary: A replaced adapter has taken a host of rail0 out of its tenant.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardentenanthostlost

  - name: SmwardenOpenSMComplains
    interval: 1m
    input_series:
      - series: smwarden_opensm_complaint{cluster="rail0", instance="sm1", kind="fallback"}
        values: 0 1+0x10
      - series: smwarden_opensm_complaint{cluster="rail1", instance="sm1", kind="partitions"}
        values: 0 1+0x10
    alert_rule_test:
      - {eval_time: 0m, alertname: SmwardenOpenSMComplains, exp_alerts: []}
      - eval_time: 7m
        alertname: SmwardenOpenSMComplains
        exp_alerts:
          - exp_labels: {cluster: rail0, kind: fallback, severity: warning}
            exp_annotations:
              summary: "OpenSM does not run rail0 as configured: fallback."
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenopensmcomplains

  - name: SmwardenFaultyLinks
    interval: 1m
    input_series:
      - series: smwarden_link_trouble{cluster="rail0", instance="sm1", condition="faulty", link="leaf01/7 - spine02/1"}
        values: 1+0x20
      - series: smwarden_link_trouble{cluster="rail1", instance="sm1", condition="bad", link="leaf01/7 - spine02/1"}
        values: 1+0x20
    alert_rule_test:
      - {eval_time: 14m, alertname: SmwardenFaultyLinks, exp_alerts: []}
      - eval_time: 17m
        alertname: SmwardenFaultyLinks
        exp_alerts:
          - exp_labels: {cluster: rail0, link: leaf01/7 - spine02/1, severity: warning}
            exp_annotations:
              summary: On rail0, leaf01/7 - spine02/1 is degraded, flapping or stuck.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenfaultylinks

  - name: SmwardenSwitchLost
    interval: 1m
    input_series:
      - series: smwarden_switch_lost{cluster="rail0", instance="sm1", switch="leaf03"}
        values: 1+0x10
      - series: smwarden_switch_lost{cluster="rail0", instance="sm2", switch="leaf03"}
        values: 1+0x10
    alert_rule_test:
      - {eval_time: 4m, alertname: SmwardenSwitchLost, exp_alerts: []}
      - eval_time: 7m
        alertname: SmwardenSwitchLost
        exp_alerts:
          - exp_labels: {cluster: rail0, switch: leaf03, severity: critical}
            exp_annotations:
              summary: rail0 has lost the switch leaf03.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenswitchlost

  - name: SmwardenUplinksLost
    interval: 1m
    input_series:
      - series: smwarden_link_trouble{cluster="rail0", instance="sm1", condition="lost", link="leaf01/7 - spine02/1"}
        values: 1+0x10
      - series: smwarden_link_trouble{cluster="rail1", instance="sm1", condition="bad", link="leaf01/7 - spine02/1"}
        values: 1+0x10
    alert_rule_test:
      - {eval_time: 4m, alertname: SmwardenUplinksLost, exp_alerts: []}
      - eval_time: 7m
        alertname: SmwardenUplinksLost
        exp_alerts:
          - exp_labels: {cluster: rail0, link: leaf01/7 - spine02/1, severity: warning}
            exp_annotations:
              summary: rail0 has lost the link leaf01/7 - spine02/1.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenuplinkslost

  - name: SmwardenBadLinks
    interval: 1m
    input_series:
      - series: smwarden_link_trouble{cluster="rail0", instance="sm1", condition="bad", link="leaf03/2 - gpu06 mlx5_0/1", host="gpu06"}
        values: 1+0x10
      - series: smwarden_link_trouble{cluster="rail1", instance="sm1", condition="lost", link="leaf01/7 - spine02/1"}
        values: 1+0x10
    alert_rule_test:
      - {eval_time: 4m, alertname: SmwardenBadLinks, exp_alerts: []}
      - eval_time: 7m
        alertname: SmwardenBadLinks
        exp_alerts:
          - exp_labels: {cluster: rail0, link: leaf03/2 - gpu06 mlx5_0/1, host: gpu06, severity: warning}
            exp_annotations:
              summary: On rail0, leaf03/2 - gpu06 mlx5_0/1 is bad.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenbadlinks

  - name: SmwardenCongestion
    interval: 1m
    external_labels: {smwarden_manual: "https://wiki.example.org/smwarden"}
    input_series:
      - series: smwarden_congestion_wait_ratio{cluster="rail0", instance="sm1", port="leaf01/7", link="leaf01/7 - spine02/1"}
        values: 0.3+0x15
      - series: smwarden_congestion_wait_ratio{cluster="rail1", instance="sm1", port="leaf01/7", link="leaf01/7 - spine02/1"}
        values: 0.3+0x3 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: SmwardenCongestion, exp_alerts: []}
      - eval_time: 12m
        alertname: SmwardenCongestion
        exp_alerts:
          - exp_labels: {cluster: rail0, port: leaf01/7, link: leaf01/7 - spine02/1, severity: warning}
            exp_annotations:
              summary: On rail0, lasting congestion starts at leaf01/7.
              runbook_url: https://wiki.example.org/smwarden/reference/runbook.md#smwardencongestion

  - name: SmwardenLinksNotPolled
    interval: 1m
    input_series:
      - series: smwarden_links_stale{cluster="rail0", instance="sm1"}
        values: 1+0x10
      - series: smwarden_links_stale{cluster="rail1", instance="sm1"}
        values: 0+0x10
      - series: smwarden_links{cluster="rail2", instance="sm1", condition="unknown"}
        values: 27+0x10
    alert_rule_test:
      - eval_time: 7m
        alertname: SmwardenLinksNotPolled
        exp_alerts:
          - exp_labels: {cluster: rail2, severity: warning}
            exp_annotations:
              summary: The link counters of rail2 are not being read.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenlinksnotpolled
          - exp_labels: {cluster: rail0, severity: warning}
            exp_annotations:
              summary: The link counters of rail0 are not being read.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenlinksnotpolled

  - name: SmwardenExportFailing
    interval: 1m
    input_series:
      - series: smwarden_topology_failing_exports{cluster="rail0", instance="sm1"}
        values: 1+0x20
      - series: smwarden_topology_failing_exports{cluster="rail1", instance="sm1"}
        values: 0+0x20
    alert_rule_test:
      - {eval_time: 14m, alertname: SmwardenExportFailing, exp_alerts: []}
      - eval_time: 17m
        alertname: SmwardenExportFailing
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: warning}
            exp_annotations:
              summary: A topology export of rail0 fails.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenexportfailing

  - name: SmwardenQosNotRecoloring
    interval: 1m
    input_series:
      - series: smwarden_qos_recoloring{cluster="rail0", instance="sm1"}
        values: 0+0x20
      - series: smwarden_qos_enabled{cluster="rail0", instance="sm1"}
        values: 1+0x20
      - series: smwarden_qos_recoloring{cluster="rail1", instance="sm1"}
        values: 0+0x20
      - series: smwarden_qos_enabled{cluster="rail1", instance="sm1"}
        values: 0+0x20
    alert_rule_test:
      - {eval_time: 14m, alertname: SmwardenQosNotRecoloring, exp_alerts: []}
      - eval_time: 17m
        alertname: SmwardenQosNotRecoloring
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: warning}
            exp_annotations:
              summary: QoS is configured on rail0, but jobs are not recolored.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenqosnotrecoloring

  - name: SmwardenQosTablesDiffer
    interval: 1m
    input_series:
      - series: smwarden_qos_ports_differing{cluster="rail0", instance="sm1"}
        values: 3+0x20
      - series: smwarden_qos_ports_differing{cluster="rail1", instance="sm1"}
        values: 0+0x20
    alert_rule_test:
      - {eval_time: 14m, alertname: SmwardenQosTablesDiffer, exp_alerts: []}
      - eval_time: 17m
        alertname: SmwardenQosTablesDiffer
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: warning}
            exp_annotations:
              summary: Lane tables on rail0 are not as planned.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenqostablesdiffer

  - name: SmwardenQosHostsBehind
    interval: 1m
    input_series:
      - series: smwarden_qos_host_behind_seconds{cluster="rail0", instance="sm1", host="gpu017"}
        values: 601+0x5
      - series: smwarden_qos_enabled{cluster="rail0", instance="sm1"}
        values: 1+0x5
      - series: smwarden_qos_host_behind_seconds{cluster="rail1", instance="sm1", host="gpu017"}
        values: 20+0x5
      - series: smwarden_qos_enabled{cluster="rail1", instance="sm1"}
        values: 1+0x5
      - series: smwarden_qos_host_behind_seconds{cluster="rail2", instance="sm1", host="gpu017"}
        values: 601+0x5
      - series: smwarden_qos_enabled{cluster="rail2", instance="sm1"}
        values: 0+0x5
    alert_rule_test:
      - eval_time: 2m
        alertname: SmwardenQosHostsBehind
        exp_alerts:
          - exp_labels: {cluster: rail0, host: gpu017, severity: warning}
            exp_annotations:
              summary: On rail0, gpu017 has lacked its QoS document for ten minutes.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenqoshostsbehind

  - name: SmwardenQosFaultyJobs
    interval: 1m
    input_series:
      - series: smwarden_qos_faulty_jobs{cluster="rail0", instance="sm1", fault="miscolored"}
        values: 1+0x15
      - series: smwarden_qos_faulty_jobs{cluster="rail0", instance="sm1", fault="unsized"}
        values: 0+0x15
    alert_rule_test:
      - eval_time: 12m
        alertname: SmwardenQosFaultyJobs
        exp_alerts:
          - exp_labels: {cluster: rail0, fault: miscolored, severity: warning}
            exp_annotations:
              summary: A job on rail0 is miscolored; see smwarden job list.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenqosfaultyjobs

  - name: SmwardenRoceCheckFails
    interval: 1m
    input_series:
      - series: smwarden_qos_roce_failing_hosts{cluster="rail0", instance="sm1"}
        values: 2+0x20
      - series: smwarden_qos_roce_failing_hosts{cluster="rail1", instance="sm1"}
        values: 0+0x20
    alert_rule_test:
      - eval_time: 17m
        alertname: SmwardenRoceCheckFails
        exp_alerts:
          - exp_labels: {cluster: rail0, severity: warning}
            exp_annotations:
              summary: Hosts of rail0 fail the RoCE check; see smwarden doctor.
              runbook_url: file:///usr/share/doc/smwarden/docs/reference/runbook.md#smwardenrocecheckfails
