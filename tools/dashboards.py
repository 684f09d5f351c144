"""The Grafana dashboards. `python -m tools.dashboards` rewrites them in deploy/grafana/dashboards."""

import json
from pathlib import Path
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.common import GraphDrawStyle, StackingMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

FOLDER = Path(__file__).parent.parent / "deploy" / "grafana" / "dashboards"
_PROMETHEUS = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
_JOB = '{job="$job"}'

Panel = TypeVar("Panel", stat.Panel, table.Panel, timeseries.Panel)


def _metric(name: str) -> str:
    return f"gridcls_{name}{_JOB}"


def _rate(counter: str, by: str = "job") -> str:
    return f"sum by ({by}) (rate({_metric(counter)}[$__rate_interval]))"


def _quantiles(histogram: str, *shares: float) -> dict[str, str]:
    """Over an hour, because events are rare."""
    buckets = f"sum by (le) (rate({_metric(histogram + '_bucket')}[1h]))"
    return {f"{share:.0%}": f"histogram_quantile({share}, {buckets})" for share in shares}


def _placed(panel: Panel, title: str, span: int, height: int, queries: list[prometheus.Dataquery]) -> Panel:
    for index, query in enumerate(queries):
        panel.with_target(query.ref_id(chr(ord("A") + index)))
    return panel.title(title).span(span).height(height).datasource(_PROMETHEUS)


def _number(title: str, query: str, good: str = "any", unit: str = "short") -> stat.Panel:
    """`good` is "zero", "one" or "any"."""
    below, above = {"zero": ("green", "red"), "one": ("red", "green"), "any": ("text", "text")}[good]
    steps = [models.Threshold(color=below), models.Threshold(value=1, color=above)]
    return (
        _placed(stat.Panel(), title, 4, 4, [prometheus.Dataquery().expr(query).instant()])
        .unit(unit)
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def _graph(title: str, unit: str, lines: dict[str, str], span: int = 8) -> timeseries.Panel:
    queries = [prometheus.Dataquery().expr(query).legend_format(legend) for legend, query in lines.items()]
    legend = common.VizLegendOptions().show_legend(True)
    return _placed(timeseries.Panel(), title, span, 8, queries).unit(unit).min(0).legend(legend)


def _bars_by_class(title: str, counter: str) -> timeseries.Panel:
    counts = f"round(sum by (class) (increase({_metric(counter)}[$__interval])))"
    return (
        _graph(title, "short", {"{{class}}": counts}, span=12)
        .interval("5m")
        .draw_style(GraphDrawStyle.BARS)
        .fill_opacity(80)
        .stacking(common.StackingConfig().mode(StackingMode.NORMAL))
    )


def _table(title: str, query: str, value: str | None, span: int, empty: str) -> table.Panel:
    """A row for each series, with a column for each label, and one named `value` if that is given."""
    target = prometheus.Dataquery().expr(query).instant().format(PromQueryFormat.TABLE)
    columns = {"excludeByName": {"Time": True, "Value": not value}, "renameByName": {"Value": value or ""}}
    tidy = models.DataTransformerConfig(id_val="organize", options=columns)
    return _placed(table.Panel(), title, span, 8, [target]).with_transformation(tidy).no_value(empty)


def _dashboard(name: str, panels: list[stat.Panel | table.Panel | timeseries.Panel]) -> dashboard.Dashboard:
    jobs = (
        dashboard.QueryVariable("job")
        .label("Installation")
        .datasource(_PROMETHEUS)
        .query("label_values(gridcls_build_info, job)")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )
    pages = (
        dashboard.QueryVariable("pages")
        .datasource(_PROMETHEUS)
        .query(f"label_values({_metric('web_info')}, url)")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .hide(models.VariableHide.HIDE_VARIABLE)
    )
    board = (
        dashboard.Dashboard(f"gridcls: {name}")
        .uid(f"gridcls-{name}")
        .tags(["gridcls"])
        .timezone("utc")
        .time("now-6h", "now")
        .refresh("30s")
        .link(dashboard.DashboardLink("gridcls").type(models.DashboardLinkType.DASHBOARDS).tags(["gridcls"]))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Prometheus").type("prometheus"))
        .with_variable(jobs)
        .with_variable(pages)
        .link(
            dashboard.DashboardLink("Incidents' pages")
            .type(models.DashboardLinkType.LINK)
            .url("${pages:raw}/")
            .target_blank(True)
        )
    )
    for number, panel in enumerate(panels, 1):
        board.with_panel(panel.id(number))
    return board


def grid() -> dashboard.Dashboard:
    recent = 'sum(gridcls_recent_incidents{job="$job", severity="%s"})'
    incidents = (
        f"max by (incident, time, severity, area, class, source, acknowledged) ({_metric('incident_info')}) "
        f"* on (incident) group_left max by (incident) ({_metric('incident_sources')})"
    )
    page = {"title": "Open its page", "url": "${pages:raw}/incidents/${__value.raw}", "targetBlank": True}
    silent = f"max by (source) ({_metric('source_silence_seconds')})"
    depth = f"min({_metric('incident_residual_voltage_ratio')})"
    return _dashboard(
        "grid",
        [
            # First, because a calm dashboard means nothing if nobody is looking at the grid.
            _number("Classifying", f"max({_metric('classifying')}) or vector(0)", "one", "bool_yes_no"),
            _number("Critical incidents", recent % "critical", "zero"),
            _number("Warnings", recent % "warning", "zero"),
            _number("Minor incidents", recent % "info"),
            _number("Sources", f"max({_metric('sources')})"),
            _number("Silent sources", f"max({_metric('stale_sources')})", "zero"),
            _table("Incidents of the past five minutes", incidents, "sources", 24, "None").override_by_name(
                "incident", [models.DynamicConfigValue(id_val="links", value=[page])]
            ),
            _bars_by_class("Incidents", "incidents_total"),
            _bars_by_class("Events", "events_total"),
            _graph("Lowest voltage of recent incidents", "percentunit", {"of nominal": depth}),
            _graph("Bad data", "cps", {"{{reason}}": _rate("data_problems_total", "reason")}),
            _table("Silent sources", silent, "seconds", 8, "None"),
            _number("Blind sources", f"max({_metric('blind_sources')})", "zero"),
            _number("Dead lines", f"max({_metric('deenergised_sources')})"),
            _number("Muted sources", f"max({_metric('muted_sources')})"),
        ],
    )


def monitor() -> dashboard.Dashboard:
    flow = {name: _rate(f"{name}_total") for name in ("messages", "samples", "windows")}
    waiting = {
        "input": f"sum({_metric('lag_messages')})",
        "reports to the hub": f"sum({_metric('hub_lag_messages')})",
        "events to publish": f"sum({_metric('unpublished_events')})",
    }
    experts = f"{_rate('expert_weight_total', 'expert')} / scalar({_rate('expert_weight_total')})"
    outcomes = f"sum by (outcome) ({_metric('fine_tunes_total')})"
    disk = {name: f"max({_metric(f'disk_{name}_bytes')})" for name in ("used", "cap")}
    return _dashboard(
        "monitor",
        [
            _number("Processes down", f"sum(1 - up{_JOB})", "zero"),
            _number("Kafka answers", f"min({_metric('broker_up')})", "one", "bool_yes_no"),
            _number("Partitions read", f"sum({_metric('partitions')})", "one"),
            _number("Drifting", f"max({_metric('drifting')})", "zero", "bool_yes_no"),
            _number("Waiting for review", f"max({_metric('review_queue_items')})"),
            _number("Labels", f"max({_metric('labels')})"),
            _graph("Throughput", "cps", flow),
            _graph("Lag", "s", {"{{instance}}": _metric("lag_seconds")}),
            _graph("Messages waiting", "short", waiting),
            _graph("From message to event", "s", _quantiles("event_latency_seconds", 0.5, 0.99)),
            _graph("Confidence", "percentunit", _quantiles("confidence_ratio", 0.05, 0.5)),
            _graph("Use of the experts", "percentunit", {"{{expert}}": experts}),
            _table(
                "Model versions", f"max by (instance, version) ({_metric('model_info')})", None, 8, "None"
            ),
            _graph("Fine-tunes since the start", "short", {"{{outcome}}": outcomes}),
            _graph("Prototype pool", "short", {"{{class}}": _metric("pool_windows")}),
            _graph(
                "CPU cores",
                "short",
                {"{{instance}}": f"rate(process_cpu_seconds_total{_JOB}[$__rate_interval])"},
            ),
            _graph("Memory", "bytes", {"{{instance}}": f"process_resident_memory_bytes{_JOB}"}),
            _graph("State folder", "bytes", disk),
        ],
    )


def files() -> dict[Path, str]:
    return {
        FOLDER / f"{build.__name__}.json": json.dumps(build().build(), cls=JSONEncoder, indent=2) + "\n"
        for build in (grid, monitor)
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
