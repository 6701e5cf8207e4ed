# Prometheus rules for the output of `summarizer status --prometheus`.
groups:
  - name: vdbkit
    rules:
      - alert: SourceStale
        expr: vdbkit_source_feed_stale == 1
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.table }} {{ $labels.feed }} has no recent data: check its loader"
      - alert: SourceHeld
        expr: vdbkit_source_state{state="held"} == 1
        labels: {severity: page}
        annotations:
          summary: "The row count of {{ $labels.table }} is outside its limits, so its labels are not written: check its import"
      - alert: SourceFailed
        expr: vdbkit_source_state{state="failed"} == 1
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.table }} could not be measured: `summarizer status` has the cause and the command"
      # These two use the time of the last write, so they fire even if nothing updates the metrics.
      - alert: StatisticStale
        expr: time() - vdbkit_statistic_written_timestamp_seconds{watched="false"} > vdbkit_statistic_max_age_seconds
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.label }} is out of date: `summarizer status` has the cause and the command"
      - alert: WatchedStatisticStale
        expr: time() - (vdbkit_statistic_written_timestamp_seconds{watched="true"} != 0) > vdbkit_statistic_max_age_seconds
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.label }} is out of date: check the job that writes it"
      - alert: StatisticBehind
        expr: vdbkit_statistic_state{state="behind"} == 1
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.label }} missed the latest run: `summarizer status` has the cause and the command"
      - alert: StatisticHeld
        expr: vdbkit_statistic_state{state="held"} == 1
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.label }} was held by a guard: check its tables before you accept it"
      - alert: StatisticFutureDated
        expr: vdbkit_statistic_state{state="future_dated"} == 1
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.label }} has a row dated in the future, which hides every newer one"
      - alert: StatisticNearItsTimeout
        expr: vdbkit_statistic_duration_seconds > vdbkit_statistic_timeout_seconds / 2
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.label }} used over half of its timeout: see `summarizer runs`"
      - alert: StatisticFlat
        expr: vdbkit_statistic_state{state="flat"} == 1
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.label }} has stopped changing: check its source"
      - alert: StatisticsUnreported
        expr: absent(vdbkit_summarizer_status_timestamp_seconds) or time() - vdbkit_summarizer_status_timestamp_seconds > 15 * 60
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "`summarizer status --prometheus` is not running, or cannot reach the database"
