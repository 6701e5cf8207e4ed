# Prometheus rules for the output of `crit-publisher status --prometheus`.
groups:
  - name: vdbkit-publisher
    rules:
      # These two compare timestamps, so they fire even when the metrics are not refreshed.
      - alert: CritEnvelopesWaiting
        expr: time() - vdbkit_crit_pending_oldest_timestamp_seconds > 3600
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "Envelopes of {{ $labels.source }} have waited for over an hour: run `crit-publisher --prefix crit-candidates/pending/`"
      - alert: CritVEXOwed
        expr: time() - vdbkit_crit_vex_owed_oldest_timestamp_seconds > 3600
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "A VEX document has been undelivered for over an hour: drain, and read the log if it remains"
      # The metric counts keys with an open rejection, so this resolves when the producer is fixed.
      - alert: CritEnvelopesRejected
        expr: vdbkit_crit_rejected_envelopes > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} keys of {{ $labels.source }} have an open rejection under {{ $labels.rule }}: run `crit-publisher rejections`"
      - alert: CritRepairDue
        expr: vdbkit_crit_repair_due > 0
        labels: {severity: page}
        annotations:
          summary: "The tables lack what the bucket has archived, and no drain runs until `crit-publisher reconcile --repair`"
      - alert: CritDuplicateKeys
        expr: vdbkit_crit_duplicate_keys > 0
        labels: {severity: page}
        annotations:
          summary: "CritRecord has lost its unique index, and some keys have two records"
      - alert: CritStatusUnreported
        expr: time() - vdbkit_crit_status_timestamp_seconds > 1800 or absent(vdbkit_crit_status_timestamp_seconds)
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "`crit-publisher status --prometheus` is not running, or cannot reach the database or the bucket"
