from ..options import ConfigOption, DataDirOption


def run(config: ConfigOption = None, data_dir: DataDirOption = None) -> None:
    """Run the sidecar: OTLP on ports 4317 and 4318, health and pages on 4319."""
    from ..daemon import run_daemon

    run_daemon(config, data_dir)
