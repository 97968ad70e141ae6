# Rules over `toolscope serve`'s /metrics. Servers that share a store report the same totals, hence `max`.
# Importing logs raises the counters, so the rules about agents go by `toolscope_incidents`, which it leaves alone.
groups:
  - name: toolscope
    rules:
      - record: tool:toolscope_tokens_per_result:rate1h
        expr: >-
          max by (tool) (rate(toolscope_result_tokens_total[1h]))
          / max by (tool) (rate(toolscope_tool_calls_total[1h]))

      - alert: ToolscopeAgentsLooping
        expr: max(toolscope_incidents{kind="loop"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Loops in running tasks: {{ $value }}"

      - alert: ToolscopeResultsCutSilently
        expr: max(toolscope_incidents{kind="silent_truncation"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Tools are returning results that are cut and do not say so

      - alert: ToolscopeRecordsLost
        expr: >-
          max(increase(toolscope_dropped_records_total[15m])) > 0
          or sum(increase(toolscope_rejected_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Records were dropped or rejected, so toolscope's numbers are too low

      - alert: ToolscopeAlertsFailing
        expr: increase(toolscope_alerts_failed_total[10m]) > 3 or increase(toolscope_alerts_abandoned_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Alerts are not reaching {{ $labels.target }}"

      - alert: ToolscopeOverloaded
        expr: rate(toolscope_requests_total{code="503"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: toolscope is telling senders to retry

      - alert: ToolscopeWatcherBehind
        expr: time() - toolscope_watched_timestamp_seconds > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: toolscope has not checked its store for incidents in two minutes
