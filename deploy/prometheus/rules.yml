# The label `kind` keeps three things apart: the grid, the data, and the monitor itself.
# Links come from `[web]` in gridcls.toml. The runbook's is remembered for a day, so that it outlasts the daemon.
groups:
  - name: gridcls-grid
    rules:
      # Class, source, measures and time change as an incident grows. As labels they would make each change a
      # new alert, so the summary looks them up. `escalation` rises when it should page again.
      # The look-back carries the alert across a restart of the daemon.
      - alert: GridIncident
        expr: max by (job, incident, escalation, area, severity) (max_over_time(gridcls_incident_info{acknowledged=""}[5m]))
        for: 0s # it has already happened
        labels: {kind: grid}
        annotations:
          summary: >-
            {{- $id := printf "{job=%q,incident=%q}" $labels.job $labels.incident -}}
            {{- $page := printf "{job=%q,incident=%q,escalation=%q}" $labels.job $labels.incident $labels.escalation -}}
            {{- $info := printf "gridcls_incident_info%s or last_over_time(gridcls_incident_info%s[5m])" $page $page | query -}}
            {{- with $info -}}
            {{ . | first | label "class" }} at {{ . | first | label "source" }}
            {{- end }} in area {{ $labels.area }}
            {{- range printf "last_over_time(gridcls_incident_frequency_hertz%s[5m])" $id | query -}}
            , {{ .Value | printf "%.2f" }} Hz
            {{- end }}
            {{- range printf "last_over_time(gridcls_incident_frequency_change_hertz%s[5m])" $id | query -}}
            , moved {{ .Value | printf "%+.3f" }} Hz
            {{- end }}
            {{- range printf "last_over_time(gridcls_incident_rocof_hertz_per_second%s[5m])" $id | query -}}
            , {{ .Value | printf "%+.2f" }} Hz/s
            {{- end }}
            {{- range printf "last_over_time(gridcls_incident_residual_voltage_ratio%s[5m])" $id | query -}}
            , down to {{ .Value | printf "%.2f" }} pu
            {{- end }}
            {{- range printf "last_over_time(gridcls_incident_peak_voltage_ratio%s[5m])" $id | query -}}
            , up to {{ .Value | printf "%.2f" }} pu
            {{- end }}
            {{- range printf "last_over_time(gridcls_incident_mode_hertz%s[5m])" $id | query -}}
            , mode {{ .Value | printf "%.2f" }} Hz
            {{- end }}
            {{- range printf "last_over_time(gridcls_incident_damping_ratio%s[5m])" $id | query -}}
            , damping {{ .Value | humanizePercentage }}
            {{- end }}
            {{- range printf "last_over_time(gridcls_incident_sources%s[5m])" $id | query -}}
            , seen by {{ .Value }} source(s)
            {{- end }}
            {{- with $info }}{{ with (first .).Labels }}
            {{- if and .worst_source (ne .worst_source .source) }}, worst at {{ .worst_source }}{{ end }}
            {{- with .beyond_mute }}, beyond the mute at {{ . }}{{ end }}
            {{- with .time }}, since {{ . }}{{ end }}
            {{- end }}{{ end }}
            {{- with printf "gridcls_web_info{job=%q} or last_over_time(gridcls_web_info{job=%q}[5m])" $labels.job $labels.job | query }}
            {{ . | first | label "url" }}/incidents/{{ $labels.incident }}
            {{- end }}
          incident_url: >-
            {{- with printf "gridcls_web_info{job=%q} or last_over_time(gridcls_web_info{job=%q}[5m])" $labels.job $labels.job | query -}}
            {{ . | first | label "url" }}/incidents/{{ $labels.incident }}
            {{- end }}
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#gridincident'

      - alert: GridIncidentsMissed
        expr: max by (job) (max_over_time(gridcls_missed_incidents[5m])) > 0
        for: 0s # it has already happened
        labels: {kind: grid, severity: warning}
        annotations:
          summary: "{{ $value }} critical incident(s) had ended over five minutes before {{ $labels.job }} read them"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#gridincidentsmissed'

  - name: gridcls-data
    rules:
      # One alert for each source, so that one which has long been silent does not hide the next.
      - alert: SourcesSilent
        expr: max by (job, source) (gridcls_source_silence_seconds)
        for: 5m
        labels: {kind: data, severity: warning}
        annotations:
          summary: "{{ $labels.source }} has sent no good data for {{ $value | humanizeDuration }}"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#sourcessilent'

      - alert: SourceBlind
        expr: max by (job, source, quantity) (gridcls_source_blind)
        for: 5m
        labels: {kind: data, severity: warning}
        annotations:
          summary: "{{ $labels.source }} sends no good {{ $labels.quantity }}, so events there go unseen"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#sourceblind'

      - alert: BadSamples
        expr: |
          sum by (job, reason) (rate(gridcls_data_problems_total{
            reason=~"missing|sentinel|all_zero|zero_value|angle_jump|frozen|stat_invalid|sync_lost|gap|dropped_frame|duplicate|late|clock_jump|other"
          }[5m]))
          > on (job) group_left 0.01 * sum by (job) (rate(gridcls_samples_total[5m]))
        for: 10m
        labels: {kind: data, severity: warning}
        annotations:
          summary: "Over 1 % of the samples of {{ $labels.job }} are bad: {{ $labels.reason }}"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#badsamples'

      # The hold is longer than the range, so one stray message raises no alert.
      - alert: InputRefused
        expr: |
          sum by (job, reason) (rate(gridcls_data_problems_total{
            reason=~"undecodable|too_large|too_deep|bad_time|bad_source|bad_value|no_channels|wrong_rate|too_many_sources|unknown_schema|bad_checksum|no_configuration|stale_configuration"
          }[5m])) > 0
        for: 10m
        labels: {kind: data, severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps refusing input: {{ $labels.reason }}"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#inputrefused'

      # A device that has never sent is not a source yet, so SourcesSilent cannot see it.
      - alert: BridgeSilent
        expr: gridcls_bridge_silence_seconds > 60
        for: 2m
        labels: {kind: data, severity: warning}
        annotations:
          summary: "The bridge has had no good frame from {{ $labels.device }} for {{ $value | humanizeDuration }}"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#bridgesilent'

      - alert: BridgeDroppingFrames
        expr: |
          rate(gridcls_bridge_dropped_frames_total[5m])
          > ignoring (reason) group_left 0.01 * rate(gridcls_bridge_frames_total[5m])
        for: 2m
        labels: {kind: data, severity: warning}
        annotations:
          summary: "The bridge drops over 1 % of the frames of {{ $labels.device }}: {{ $labels.reason }}"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#bridgedroppingframes'

      - alert: SourcesSplit
        expr: max by (job) (gridcls_split_sources) > 0
        for: 10m
        labels: {kind: data, severity: warning}
        annotations:
          summary: "Sources of {{ $labels.job }} are spread over partitions, and cannot be windowed"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#sourcessplit'

      # The loss is usually found at start-up, before the first scrape, where increase() cannot see it.
      - alert: InputLost
        expr: |
          increase(gridcls_data_problems_total{reason="offsets_lost"}[30m]) > 0
          or gridcls_data_problems_total{reason="offsets_lost"} > 0
            unless gridcls_data_problems_total{reason="offsets_lost"} offset 30m > 0
        for: 0s # it has already happened
        labels: {kind: data, severity: warning}
        annotations:
          summary: "Kafka deleted input before {{ $labels.instance }} read it"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#inputlost'

      - alert: ReferenceChanged
        expr: increase(gridcls_data_problems_total{reason="reference_changed"}[30m]) > 0
        for: 0s # it has already happened
        labels: {kind: data, severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has found a source's reference voltage wrong, and replaced it"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#referencechanged'

  - name: gridcls-monitor
    rules:
      - alert: MonitorDown
        expr: up{job=~"gridcls.*"} == 0
        for: 1m # a restart is over by then
        labels: {kind: monitor, severity: critical}
        annotations:
          summary: "gridcls at {{ $labels.instance }} does not answer"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#monitordown'

      - alert: HubMissing
        expr: |
          max by (job) (up{job=~"gridcls.*"}) == 1 unless on (job) gridcls_sources
          or absent(up{job=~"gridcls.*"})
        for: 5m
        labels: {kind: monitor, severity: critical}
        annotations:
          summary: 'Prometheus sees no hub of {{ or $labels.job "gridcls" }}, so no incident can alert'
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#hubmissing'

      - alert: MonitorStuck
        expr: time() - gridcls_loop_timestamp_seconds > 120
        for: 1m
        labels: {kind: monitor, severity: critical}
        annotations:
          summary: "gridcls at {{ $labels.instance }} has stood still for {{ $value | humanizeDuration }}"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#monitorstuck'

      - alert: BrokerUnreachable
        expr: gridcls_broker_up == 0
        for: 2m
        labels: {kind: monitor, severity: critical}
        annotations:
          summary: "gridcls at {{ $labels.instance }} cannot reach Kafka"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#brokerunreachable'

      - alert: ClassifyingNothing
        expr: max by (job) (up{job=~"gridcls.*"}) == 1 unless on (job) gridcls_classifying == 1
        for: 3m
        labels: {kind: monitor, severity: critical}
        annotations:
          summary: "{{ $labels.job }} is running, but classifies nothing"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#classifyingnothing'

      - alert: InputBlocked
        expr: max by (job, instance, partition) (gridcls_transaction_blocked_seconds) > 60
        for: 0m # the threshold is the hold
        labels: {kind: monitor, severity: critical}
        annotations:
          summary: >-
            An open transaction has held {{ $labels.partition }} back for {{ $value | humanizeDuration }}
            {{- range printf "gridcls_transaction_blocked_seconds{job=%q,partition=%q,source!=''}" $labels.job $labels.partition | query | sortByLabel "source" -}}
            ; {{ .Labels.source }} is unseen
            {{- end }}
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#inputblocked'

      # Critical, because an incident that has ended long before it is found does not page.
      - alert: MonitorBehind
        expr: gridcls_lag_seconds > 60 or gridcls_hub_lag_messages > 10000
        for: 5m
        labels: {kind: monitor, severity: critical}
        annotations:
          summary: "gridcls at {{ $labels.instance }} is behind its input"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#monitorbehind'

      - alert: StoreFailing
        expr: gridcls_store_failing == 1
        for: 1m
        labels: {kind: monitor, severity: critical}
        annotations:
          summary: "gridcls at {{ $labels.instance }} cannot write to its store"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#storefailing'

      - alert: EventsUnpublished
        expr: gridcls_unpublished_events > 0
        for: 10m
        labels: {kind: monitor, severity: warning}
        annotations:
          summary: "{{ $value }} event(s) at {{ $labels.instance }} have not reached the events topic"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#eventsunpublished'

      - alert: DiskFilling
        expr: |
          gridcls_disk_free_bytes < 256 * 2^20
          or gridcls_disk_free_bytes < gridcls_disk_cap_bytes - gridcls_disk_used_bytes
          or gridcls_disk_used_bytes > 1.2 * gridcls_disk_cap_bytes
        for: 30m
        labels: {kind: monitor, severity: warning}
        annotations:
          summary: "The state folder at {{ $labels.instance }} is running out of room"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#diskfilling'

      - alert: ModelRefused
        expr: gridcls_model_refused == 1
        for: 2m
        labels: {kind: monitor, severity: warning}
        annotations:
          summary: "gridcls at {{ $labels.instance }} refuses the active model version"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#modelrefused'

      - alert: TrainingFailed
        expr: gridcls_last_fine_tune_failed == 1
        for: 5m
        labels: {kind: monitor, severity: warning}
        annotations:
          summary: "The last fine-tune at {{ $labels.instance }} crashed"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#trainingfailed'

      - alert: InputDrifting
        expr: gridcls_drifting == 1
        for: 15m
        labels: {kind: monitor, severity: warning}
        annotations:
          summary: "The input of {{ $labels.job }} has moved away from what the model knows: it needs labels"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#inputdrifting'

      - alert: ExpertCollapse
        expr: |
          sum by (job, expert) (rate(gridcls_expert_weight_total[30m]))
          / on (job) group_left sum by (job) (rate(gridcls_expert_weight_total[30m])) > 0.95
        for: 1h
        labels: {kind: monitor, severity: warning}
        annotations:
          summary: "The {{ $labels.expert }} expert of {{ $labels.job }} takes {{ $value | humanizePercentage }} of the gate's weight"
          runbook_url: '{{ with query "gridcls_runbook_info or last_over_time(gridcls_runbook_info[1d])" }}{{ . | first | label "url" }}{{ else }}http://127.0.0.1:9480/docs/runbook.md{{ end }}#expertcollapse'
