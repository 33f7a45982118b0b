# Prometheus alert rules for Sluice. The built-in dashboard shows the same alerts.
# They need a scrape interval of 30 s or less. docs/monitoring.md explains each one.
groups:
  - name: sluice
    rules:
      - record: resource:sluice_origin_requests:rate1m
        expr: sum by (resource) (rate(sluice_requests_total{layer="origin"}[1m]))
      - record: resource:sluice_origin_absent:rate1m
        expr: sum by (resource) (rate(sluice_requests_total{layer="origin", reason="absent"}[1m]))
      # The baselines cover 10 to 5 minutes ago, so that a flood does not at once become its own
      # baseline. They exist only for a resource that was running then.
      - record: resource:sluice_origin_requests:baseline
        expr: |
          sum by (resource) (rate(sluice_requests_total{layer="origin"}[5m] offset 5m))
          and on (resource) sluice_requests_total{layer="origin"} offset 10m
      - record: resource:sluice_origin_absent:baseline
        expr: |
          sum by (resource) (rate(sluice_requests_total{layer="origin", reason="absent"}[5m] offset 5m))
          and on (resource) sluice_requests_total{layer="origin"} offset 10m
      # Caches that hold only absent IDs are left out: there, every entry is absent by design.
      - record: resource_cache:sluice_cache_lookups:rate1m
        expr: |
          sum by (resource, cache) (rate(sluice_cache_lookups_total{result=~"memory|redis|coalesced|stale|miss"}[1m]))
          and on (resource, cache) sluice_cache_entries{kind="present"} > 0

      - alert: SluiceCacheMissesHigh
        expr: |
          sum by (resource, cache) (rate(sluice_cache_lookups_total{result="miss"}[1m]))
            / (resource_cache:sluice_cache_lookups:rate1m > 5) > 0.3
          and on (resource) sluice_requests_total{layer="origin"} offset 5m
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 30% of cache lookups miss.

      - alert: SluiceAbsentEntriesHigh
        expr: |
          (sum by (resource, cache) (sluice_cache_entries{kind="absent"}) > 100)
            / sum by (resource, cache) (sluice_cache_entries) > 0.2
          and resource_cache:sluice_cache_lookups:rate1m > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 20% of cache entries are for absent IDs.

      - alert: SluiceOriginRateUp
        expr: (resource:sluice_origin_requests:rate1m > 5) > 1.5 * resource:sluice_origin_requests:baseline
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The origin's request rate is over 50% above its recent level.

      - alert: SluiceOriginAbsentJump
        expr: |
          (resource:sluice_origin_absent:rate1m > 5) / resource:sluice_origin_requests:rate1m
            > resource:sluice_origin_absent:baseline / clamp_min(resource:sluice_origin_requests:baseline, 1e-9) + 0.2
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The share of origin requests for absent IDs has jumped by over 20 points.

      # A new filter with no headroom lands near its target, on either side; hence the 1.25.
      - alert: SluiceFilterOverTarget
        expr: |
          max by (resource) (
            sluice_filter_false_positive_rate{kind="expected"}
              / ignoring (kind) sluice_filter_false_positive_rate{kind="target"}
          ) > 1.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The filter is over its false-positive target.

      # A row was written past an authoritative gate or a change feed, or shadow mode withheld a wrong 404.
      - alert: SluiceFalseAbsent
        expr: sum by (resource) (rate(sluice_audit_mismatches_total{kind="false_absent"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The gate had evidence for a 404 on an ID that exists.

      # A filter's first load may be long. It counts only once it has failed.
      - alert: SluiceUnsure
        expr: |
          max by (resource) (
            sluice_log_unsure == 1
            or (sluice_filter_unsure == 1 and (sluice_filter_size_bytes > 0 or sluice_filter_failures_total > 0))
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: An instance is unsure, so it answers no 404 from memory.

      - alert: SluiceRedisDown
        expr: min by (resource) (sluice_redis_up) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: An instance cannot reach Redis.
