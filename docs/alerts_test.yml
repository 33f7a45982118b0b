# promtool test rules docs/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: an idle service, with old absent entries in its cache
    interval: 30s
    input_series:
      - {series: 'sluice_requests_total{resource="shops", layer="origin", reason="found"}', values: 900x40}
      - {series: 'sluice_requests_total{resource="shops", layer="origin", reason="absent"}', values: 900x40}
      - {series: 'sluice_cache_lookups_total{resource="shops", cache="http", result="miss"}', values: 1800x40}
      - {series: 'sluice_cache_entries{resource="shops", cache="http", kind="present"}', values: 900x40}
      - {series: 'sluice_cache_entries{resource="shops", cache="http", kind="absent"}', values: 900x40}
      - {series: 'sluice_redis_up{resource="shops"}', values: 1x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - name: a fresh start, with a cold cache and a filter that is still loading
    interval: 30s
    input_series:
      - {series: 'sluice_requests_total{resource="shops", layer="origin", reason="found"}', values: 0+3000x20}
      - {series: 'sluice_requests_total{resource="shops", layer="origin", reason="absent"}', values: 0+3000x20}
      - {series: 'sluice_cache_lookups_total{resource="shops", cache="http", result="miss"}', values: 0+6000x20}
      - {series: 'sluice_cache_entries{resource="shops", cache="http", kind="present"}', values: 0+3000x20}
      - {series: 'sluice_filter_unsure{resource="shops"}', values: 1x20}
      - {series: 'sluice_filter_size_bytes{resource="shops"}', values: 0x20}
      - {series: 'sluice_filter_failures_total{resource="shops"}', values: 0x20}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[10m])', eval_time: 9m, exp_samples: []}

  - name: absent IDs flood the origin after 15 quiet minutes
    interval: 30s
    input_series:
      - {series: 'sluice_requests_total{resource="shops", layer="origin", reason="found"}', values: 0+600x40}
      - {series: 'sluice_requests_total{resource="shops", layer="origin", reason="absent"}', values: 0x30 3000+3000x9}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 15m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 17m
        exp_samples:
          - {labels: '{alertname="SluiceOriginAbsentJump"}', value: 1}
          - {labels: '{alertname="SluiceOriginRateUp"}', value: 1}

  - name: one of two instances loses Redis, and the other's filter fails to load
    interval: 30s
    input_series:
      - {series: 'sluice_redis_up{resource="shops", instance="a"}', values: 1x2 0x8}
      - {series: 'sluice_redis_up{resource="shops", instance="b"}', values: 1x10}
      - {series: 'sluice_filter_unsure{resource="shops", instance="b"}', values: 1x10}
      - {series: 'sluice_filter_size_bytes{resource="shops", instance="b"}', values: 0x10}
      - {series: 'sluice_filter_failures_total{resource="shops", instance="b"}', values: 0+1x10}
    alert_rule_test:
      - alertname: SluiceRedisDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {resource: shops, severity: critical}
            exp_annotations: {summary: An instance cannot reach Redis.}
      - alertname: SluiceUnsure
        eval_time: 3m
        exp_alerts:
          - exp_labels: {resource: shops, severity: critical}
            exp_annotations: {summary: 'An instance is unsure, so it answers no 404 from memory.'}
