# Each alert has a section in docs/runbooks.md, and tests in tests/deploy/rules/.
# No rule depends on the name of the scrape job. The links start with the external label `service_url`.

groups:
  # The rules of a group run in order, so the alerts see what is recorded above them.
  - name: tallybit-counters
    rules:
      # Fields with `alert = false`. These rules look as far back as the alerts do, so a field stays
      # quiet after its instance has gone, and after it is renamed or dropped.
      - record: tallybit:quiet_fields
        expr: |
          max without (alert) (max_over_time(tallybit_field_info{alert="false"}[15m])) == 1
          unless ignoring (alert) last_over_time(tallybit_field_info{alert="true"}[15m]) == 1

      - record: tallybit:bounds
        expr: last_over_time(tallybit_field_bound[15m])

      # The polls of Redis raise this count several times a second, so a restart always shows in it.
      - record: tallybit:restarts
        expr: resets(tallybit_redis_round_trip_seconds_count[15m]) > 0

      # One event is enough, and `increase` alone misses two kinds: one before the first scrape or
      # in a gap between scrapes, and one that brings a restarted counter back to its old value.
      - record: tallybit:recent_cap_events
        labels: { event: saturated }
        expr: |
          increase(tallybit_saturations_total[15m]) > 0
          or max_over_time(tallybit_saturations_total[15m]) > 0
            unless max_over_time(tallybit_saturations_total[15m])
              <= last_over_time(tallybit_saturations_total[1h] offset 15m)
          or tallybit_saturations_total > 0 and on (job, instance) tallybit:restarts

      - record: tallybit:recent_cap_events
        labels: { event: rejected }
        expr: |
          increase(tallybit_overflow_rejections_total[15m]) > 0
          or max_over_time(tallybit_overflow_rejections_total[15m]) > 0
            unless max_over_time(tallybit_overflow_rejections_total[15m])
              <= last_over_time(tallybit_overflow_rejections_total[1h] offset 15m)
          or tallybit_overflow_rejections_total > 0 and on (job, instance) tallybit:restarts

      # Stopping at 0 is what a counter does, not a cap. Where the bound's value is not known, a
      # `min` is taken to be 0 and a `max` is not.
      - record: tallybit:capped_fields
        expr: |
          group by (job, layout, field, bound, event) (
            (
              (tallybit:recent_cap_events{bound="max"} unless ignoring (event) tallybit:bounds == 0)
              or (tallybit:recent_cap_events{bound="min"} and ignoring (event) tallybit:bounds != 0)
            )
            unless ignoring (bound, event) tallybit:quiet_fields
          )

      - alert: TallybitCounterCapped
        expr: max without (event) (tallybit:capped_fields{event="saturated"})
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.layout }} {{ $labels.field }} lost a change at its {{ $labels.bound }}"
          runbook: docs/runbooks.md#tallybitcountercapped
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitcountercapped'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/layouts/{{ $labels.layout }}'

      - alert: TallybitOverflowRejections
        expr: max without (event) (tallybit:capped_fields{event="rejected"})
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.layout }} {{ $labels.field }} refused a write at its {{ $labels.bound }}"
          runbook: docs/runbooks.md#tallybitoverflowrejections
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitoverflowrejections'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/layouts/{{ $labels.layout }}'

      - alert: TallybitCounterNearCap
        expr: |
          group by (job, layout, field) (
            (
              increase(tallybit_near_cap_writes_total[15m]) > 0
              or tallybit_near_cap_writes_total > 0
                unless last_over_time(tallybit_near_cap_writes_total[1h] offset 15m)
            )
            unless tallybit:quiet_fields
          )
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.layout }} {{ $labels.field }} has reached 80% of its max"
          runbook: docs/runbooks.md#tallybitcounternearcap
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitcounternearcap'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/layouts/{{ $labels.layout }}'

      - alert: TallybitDaySliceCapped
        expr: |
          group by (job, layout, field) (
            (
              increase(tallybit_slice_saturations_total[15m]) > 0
              or tallybit_slice_saturations_total > 0
                unless last_over_time(tallybit_slice_saturations_total[1h] offset 15m)
            )
            unless tallybit:quiet_fields
          )
        labels: { severity: warning }
        annotations:
          summary: "The history of {{ $labels.layout }} {{ $labels.field }} lost a change"
          runbook: docs/runbooks.md#tallybitdayslicecapped
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitdayslicecapped'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/layouts/{{ $labels.layout }}'

  - name: tallybit-store
    rules:
      - alert: TallybitRedisDown
        expr: tallybit_redis_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis, or Redis cannot write to its disk"
          runbook: docs/runbooks.md#tallybitredisdown
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitredisdown'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/'

      - alert: TallybitRedisMemoryHigh
        expr: max by (job) (tallybit_redis_memory_used_ratio) > 0.85
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Redis uses {{ $value | humanizePercentage }} of maxmemory
          runbook: docs/runbooks.md#tallybitredismemoryhigh
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitredismemoryhigh'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/'

      - alert: TallybitRedisFull
        expr: sum by (job) (increase(tallybit_redis_failures_total{cause="full"}[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: Redis is full, and refuses writes
          runbook: docs/runbooks.md#tallybitredisfull
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitredisfull'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/'

      - alert: TallybitRedisEvicting
        expr: max by (job) (tallybit_redis_evicting) == 1
        labels: { severity: critical }
        annotations:
          summary: Redis may evict keys, which zeroes counters and limits
          runbook: docs/runbooks.md#tallybitredisevicting
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitredisevicting'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/'

      - alert: TallybitUnreadableRecords
        expr: |
          group by (job, layout) (
            increase(tallybit_unreadable_records_total[15m]) > 0
            or tallybit_unreadable_records_total > 0
              unless last_over_time(tallybit_unreadable_records_total[1h] offset 15m)
          )
        labels: { severity: warning }
        annotations:
          summary: "A key of {{ $labels.layout }} holds foreign or damaged bytes"
          runbook: docs/runbooks.md#tallybitunreadablerecords
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitunreadablerecords'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/layouts/{{ $labels.layout }}'

      - alert: TallybitJournalBehind
        expr: max by (job, layout) (tallybit_journal_oldest_entry_seconds) > 10
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The top lists, the feed and the parents of {{ $labels.layout }} are behind its writes"
          runbook: docs/runbooks.md#tallybitjournalbehind
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitjournalbehind'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/layouts/{{ $labels.layout }}'

  - name: tallybit-service
    rules:
      # A target is ours if it served our metrics in the last day.
      - alert: TallybitDown
        expr: up == 0 and on (job, instance) last_over_time(tallybit_config_valid[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          runbook: docs/runbooks.md#tallybitdown
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitdown'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/'

      # For targets that never came up, or that service discovery has removed.
      - alert: TallybitAbsent
        expr: absent(tallybit_config_valid)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Prometheus sees no instance of tallybit
          runbook: docs/runbooks.md#tallybitabsent
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitabsent'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/'

      # Probes and scrapes would hide the errors of a quiet service.
      - alert: TallybitErrors
        expr: |
          sum by (job) (rate(tallybit_http_requests_total{route!~"healthz|readyz|metrics", status=~"5.."}[5m]))
          / sum by (job) (rate(tallybit_http_requests_total{route!~"healthz|readyz|metrics"}[5m]))
          > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail"
          runbook: docs/runbooks.md#tallybiterrors
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybiterrors'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/'

      - alert: TallybitOutcomeUnknown
        expr: sum by (job) (increase(tallybit_http_requests_total{status="504"}[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Some callers were not told whether their write happened
          runbook: docs/runbooks.md#tallybitoutcomeunknown
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitoutcomeunknown'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/'

      - alert: TallybitOverloaded
        expr: sum by (job, instance) (increase(tallybit_redis_failures_total{cause="overloaded"}[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refuses requests, because its queue for Redis is full"
          runbook: docs/runbooks.md#tallybitoverloaded
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitoverloaded'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/'

      # Audience queries are long by nature, and have a deadline of their own.
      - alert: TallybitSlow
        expr: |
          histogram_quantile(0.99, sum by (job, le) (
            rate(tallybit_http_request_duration_seconds_bucket{route!~"healthz|readyz|metrics|audience_.*|.*_list|record_top|record_batch_history"}[5m])
          )) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than 1% of requests take over 250 ms
          runbook: docs/runbooks.md#tallybitslow
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitslow'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/'

      - alert: TallybitLimitsDegraded
        expr: sum by (job, policy) (increase(tallybit_ratelimit_decisions_total{decision="degraded"}[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: The policy {{ $labels.policy }} lets hits through uncounted
          runbook: docs/runbooks.md#tallybitlimitsdegraded
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitlimitsdegraded'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/limits'

      # By default Envoy lets a request through if its call fails. A status's series appears with its
      # first call, which `increase` alone would miss.
      - alert: TallybitEnvoyRefused
        expr: |
          group by (job, status) (
            increase(tallybit_http_requests_total{route="envoy_grpc", status=~"400|401|403|413"}[5m]) > 0
            or tallybit_http_requests_total{route="envoy_grpc", status=~"400|401|403|413"}
              unless last_over_time(tallybit_http_requests_total[1h] offset 5m)
          )
        labels: { severity: critical }
        annotations:
          summary: Envoy's calls are refused with a {{ $labels.status }}, so their requests may be unlimited
          runbook: docs/runbooks.md#tallybitenvoyrefused
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitenvoyrefused'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/limits'

      - alert: TallybitConfigRefused
        expr: tallybit_config_valid == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its config file, and keeps the old one"
          runbook: docs/runbooks.md#tallybitconfigrefused
          runbook_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/runbooks/tallybitconfigrefused'
          console_url: '{{ or $externalLabels.service_url "http://localhost:8080" }}/_/console/#/'
