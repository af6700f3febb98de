# promtool test rules alerts-test.yaml
rule_files: [alerts.yaml]
tests:
- name: a healthy fleet raises nothing, until a replica loses its shards and seeds stall
  interval: 1m
  input_series:
  - {series: 'sower_ready{instance="a"}', values: 1x60}
  - {series: 'sower_shards{instance="a"}', values: 128x60}
  - {series: 'sower_shards{instance="b"}', values: 128x30 0x30}
  - {series: 'sower_seeds{instance="a", state="Stalled", reason="Unreachable"}', values: 0x30 2x30}
  promql_expr_test:
  - {expr: ALERTS, eval_time: 30m, exp_samples: []}
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 50m
    exp_samples:
    - {labels: '{alertname="SowerShardsUnowned"}', value: 1}
    - {labels: '{alertname="SowerSeedsStalled"}', value: 1}
- name: no replica at all
  interval: 1m
  input_series: []
  promql_expr_test:
  - expr: count by (alertname) (ALERTS{alertstate="firing"})
    eval_time: 6m
    exp_samples:
    - {labels: '{alertname="SowerDown"}', value: 1}
