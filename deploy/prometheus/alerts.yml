groups:
  - name: segeval
    rules:
      - alert: SegevalGateFailed
        expr: segeval_gate_passed == 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.campaign }}: {{ $labels.score }} fails {{ $labels.rule }} {{ $labels.limit }}"

      - alert: SegevalEvidenceLost
        expr: segeval_evidence_losses > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.campaign }} has lost labels, maps or images. Its latest report names them"

      - alert: SegevalCampaignStale
        # For nightly runs: one was missed, and half a day more. A campaign that never passed counts from its start.
        expr: time() - (segeval_last_success_timestamp_seconds or segeval_first_run_timestamp_seconds) > 36 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.campaign }} has had no passing run for 36 hours"

      - alert: SegevalRunFailed
        expr: segeval_last_run_state{state=~"failed|crashed|cancelled"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The latest run of {{ $labels.campaign }} ended as {{ $labels.state }}"

      # Without metrics, none of the above can fire.
      - alert: SegevalDown
        expr: up{job="segeval"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: segeval serve, or its database, does not answer
