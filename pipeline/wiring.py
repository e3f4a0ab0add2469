"""A config's pipelines as lanes, and the routes that lead from each receiver to them."""

from collections import defaultdict
from pathlib import Path

import structlog

from .batch import Signal
from .config.declared import type_of
from .config.load import Config
from .counters import Counters
from .group import Route
from .lane import Lane, spool_folder
from .parts import Parts
from .stage import Stage

log = structlog.get_logger()

Routes = dict[tuple[str, Signal], list[Route]]
"""By receiver and signal."""


def open_lanes(parts: Parts, data_dir: Path, counters: Counters) -> tuple[dict[str, Lane], Routes]:
    """All of them or none. They are not started yet."""
    lanes: dict[str, Lane] = {}
    routes: Routes = defaultdict(list)
    try:
        for lane_id, members in lane_members(parts.config).items():
            lanes[lane_id] = _open_lane(lane_id, members, parts, data_dir, counters)
            for id in members:
                route = Route(_split_at_spool(id, parts)[0], lanes[lane_id])
                for receiver in parts.config.service.pipelines[id].receivers:
                    routes[receiver, Signal[type_of(id)]].append(route)
    except BaseException:
        for lane in lanes.values():
            lane.stop(0)
        raise
    for folder in set(data_dir.glob("spool/*")) - {spool_folder(data_dir, id) for id in lanes}:
        if any(folder.glob("*/*")):
            log.warning("this config has no pipeline for a spool, which may hold data", folder=str(folder))
    return lanes, routes


def lane_members(config: Config) -> dict[str, list[str]]:
    """The pipelines of each lane.

    A logs pipeline joins a traces pipeline that shares its receiver, the one of the same name if it can.
    """
    pipelines = config.service.pipelines
    lanes = {id: [id] for id in pipelines if type_of(id) != "logs"}
    for id in sorted(pipelines.keys() - lanes.keys(), key=lambda id: (_as_traces(id) not in pipelines, id)):
        hosts = [
            host
            for host, members in lanes.items()
            if type_of(host) == "traces" and len(members) == 1
            if set(pipelines[host].receivers) & set(pipelines[id].receivers)
        ]
        host = _as_traces(id) if _as_traces(id) in hosts else next(iter(hosts), id)
        lanes.setdefault(host, []).append(id)
    return lanes


def _as_traces(logs_id: str) -> str:
    return "traces" + logs_id.removeprefix("logs")


def _open_lane(lane_id: str, members: list[str], parts: Parts, data_dir: Path, counters: Counters) -> Lane:
    service = parts.config.service
    after_spool = [stage for id in members for stage in _split_at_spool(id, parts)[1]]
    exporters: dict[Stage, frozenset[Signal]] = defaultdict(frozenset)
    for id in members:
        for name in service.pipelines[id].exporters:
            exporters[parts.stages["exporters"][name]] |= {Signal[type_of(id)]}
    spool = service.spool
    if not after_spool and "idle_wait" not in spool.model_fields_set:
        # No processor needs whole traces, so spans are not kept waiting for a root that may go elsewhere.
        spool = spool.model_copy(update={"idle_wait": spool.root_wait})
    return Lane(lane_id, after_spool, exporters, data_dir, spool, counters, parts.shared["safeguards"])


def _split_at_spool(pipeline: str, parts: Parts) -> tuple[list[Stage], list[Stage]]:
    """The spool stands before the first processor that takes whole traces."""
    stages = [parts.stages["processors"][name] for name in parts.config.service.pipelines[pipeline].processors]
    cut = next((n for n, stage in enumerate(stages) if stage.takes_traces), len(stages))
    return stages[:cut], stages[cut:]
