import typer

from ..options import ConfigOption, DataDirOption
from ..site import config_path


def validate(config: ConfigOption = None, data_dir: DataDirOption = None) -> None:
    """Check a config without starting anything."""
    from ...pipeline.config.load import load_config

    loaded = load_config(config_path(config))
    for note in loaded.notes:
        typer.echo(f"note: {note}", err=True)
    typer.echo(f"{loaded.path} is valid.")
    for id, pipeline in loaded.service.pipelines.items():
        steps = [", ".join(pipeline.receivers), *pipeline.processors, ", ".join(pipeline.exporters)]
        typer.echo(f"  {id}: {' → '.join(steps)}")
