groups:
  - name: starling
    rules:
      - alert: StarlingUnreachable
        expr: up{job="starling"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Prometheus cannot scrape the control plane. Run `starling doctor`.

      - alert: StarlingControllersLate
        expr: starling_controller_lag_seconds > 30
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Controllers hear of {{ $labels.source }} {{ $value | humanizeDuration }} late.

      - alert: StarlingServiceShort
        # A job that has finished runs nothing, and that is no fault.
        expr: starling_service_running_tasks{mode!~".*-job"} < starling_service_desired_tasks
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.service }} runs fewer tasks than it should."

      - alert: StarlingServiceCrashing
        expr: increase(starling_service_restarts_total[10m]) > 3
        labels: { severity: warning }
        annotations:
          summary: The tasks of {{ $labels.service }} keep ending.

      - alert: StarlingUpdatePaused
        expr: starling_service_update_paused == 1
        labels: { severity: warning }
        annotations:
          summary: The update of {{ $labels.service }} is paused.

      - alert: StarlingNodeDown
        expr: starling_node_ready == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} sends no heartbeats."

      - alert: StarlingNodeMemoryLow
        expr: starling_node_memory_usage_bytes / starling_node_memory_capacity_bytes > 0.9
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} uses {{ $value | humanizePercentage }} of its memory."

      - alert: StarlingNodeDiskLow
        expr: starling_node_disk_free_bytes / (starling_node_disk_free_bytes + starling_node_disk_usage_bytes) < 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.node }} has {{ $value | humanizePercentage }} of its disk left."
