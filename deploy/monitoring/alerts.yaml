# Prometheus rules for one installation of sower. Each replica counts what it serves, so sums are right.
groups:
- name: sower
  rules:
  - alert: SowerDown
    expr: absent(sower_ready == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of sower is ready, so nothing is delivered and no drift is repaired.
      description: Read the replicas' logs, and check that they reach the hub.
  - alert: SowerShardsUnowned
    expr: sum(sower_shards) % 256 != 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Some shards have no replica, or a replica is not scraped.
      description: Run `sower tree`.
  - alert: SowerMeshCut
    expr: sower_mesh_peers < sower_replicas - 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: '{{ $labels.instance }} cannot reach all other replicas.'
      description: The fleet still converges. Check --mesh and the NetworkPolicy.
  - alert: SowerSeedsStalled
    expr: sum by (reason) (sower_seeds{state="Stalled"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: '{{ $value }} seeds are stalled with {{ $labels.reason }}.'
      description: Run `sower status`, then `sower why SEED`.
  - alert: SowerPackagesStalled
    expr: sum by (reason) (sower_packages{state="Stalled"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: '{{ $value }} Packages are stalled with {{ $labels.reason }}.'
      description: Run `sower status`, then `sower rollout status PACKAGE`.
  - alert: SowerRolledBack
    expr: max by (package, version, runs, seeds, cause, command) (sower_package_attention{reason="RolledBack"})
    labels: {severity: info}
    annotations:
      summary: '{{ $labels.package }} {{ $labels.version }} was rolled back.'
      description: &attention |-
        Seeds: {{ $labels.seeds }}
        Runs: {{ $labels.runs }}
        Cause: {{ $labels.cause }}
        Run: {{ $labels.command }}
  - alert: SowerRolloutFailed
    expr: max by (package, version, runs, seeds, cause, command) (sower_package_attention{reason="RolloutFailed"})
    labels: {severity: warning}
    annotations:
      summary: '{{ $labels.package }} {{ $labels.version }} has failed, and its rollout has stopped.'
      description: *attention
  - alert: SowerRemovalHeld
    expr: max by (package, version, runs, seeds, cause, command) (sower_package_attention{reason="RemovalHeld"})
    labels: {severity: warning}
    annotations:
      summary: '{{ $labels.package }} is no longer wanted, and its removal is held.'
      description: *attention
  - alert: SowerWaitingForPromotion
    expr: max by (package, version, runs, seeds, cause, command) (sower_package_attention{reason="WaitingForPromotion"})
    labels: {severity: info}
    annotations:
      summary: '{{ $labels.package }} {{ $labels.version }} waits for promotion.'
      description: *attention
  - alert: SowerActorsRestarting
    expr: sum by (actor) (increase(sower_restarts_total[15m])) > 2
    labels: {severity: warning}
    annotations:
      summary: Actors of the type {{ $labels.actor }} keep panicking, which is a bug in sower.
      description: Run `sower tree` to see which, and report it with the log.
  - alert: SowerHubRequestsFailing
    expr: |
      sum(rate(sower_request_duration_seconds_count{cluster="hub", code=~"none|401|403|429|5.."}[10m]))
        / sum(rate(sower_request_duration_seconds_count{cluster="hub"}[10m])) > 0.1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: Over a tenth of the requests to the hub fail.
      description: Check the hub's API server, and sower's rights there.
  - alert: SowerFallingBehind
    expr: histogram_quantile(0.9, sum by (le, actor) (rate(sower_pass_wait_seconds_bucket[10m]))) > 20
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Actors of the type {{ $labels.actor }} wait long for their passes.
      description: Look for slow seeds, or add a replica.
