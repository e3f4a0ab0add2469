from enum import StrEnum, auto
from typing import Annotated, Literal

import typer

from ...pipeline.errors import UserError
from ..options import CHECK_FAILED, ConfigOption, DataDirOption, IgnoreOption, JsonOption
from ..site import ask

_ABLATION_TRIALS = 5


class Mode(StrEnum):
    full_mock = auto()
    mock_llm = auto()
    mock_tools = auto()
    strict = auto()


def replay(
    trace_id: Annotated[str | None, typer.Argument(help="A trace id, or its first digits.")] = None,
    command: Annotated[list[str] | None, typer.Argument(help="After `--`, the agent to run against it.")] = None,
    mode: Annotated[Mode | None, typer.Option(help="By default full_mock, or mock_tools with --endpoint.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Serve on this loopback port.")] = None,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="After a departure, serve the nearest answer.")
    ] = False,
    ignore: IgnoreOption = None,
    endpoint: Annotated[str | None, typer.Option(metavar="URL", help="The base URL of a real model's API.")] = None,
    api: Annotated[Literal["openai", "anthropic"] | None, typer.Option(help="Its format, if not as recorded.")] = None,
    api_key_env: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Where its key is, if not in OPENAI_API_KEY or ANTHROPIC_API_KEY."),
    ] = None,
    model: Annotated[str | None, typer.Option(help="Ask this model in place of the recorded one.")] = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=JSON", help="Set a field of each request; null removes it.")
    ] = None,
    call: Annotated[list[int] | None, typer.Option(min=1, metavar="N", help="Send only this model call.")] = None,
    without: Annotated[
        str | None, typer.Option(metavar="MESSAGE", help="Leave out a message: its number, role, tool or span id.")
    ] = None,
    trials: Annotated[int | None, typer.Option(min=1, max=1000, help="Per prompt: 1, or 5 with --without.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="Number the model calls and their messages.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Say which runs cannot be replayed, and why.")] = False,
    since: Annotated[str | None, typer.Option(help="With --check: an age such as 24h, or a time in UTC.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="With --check: how many of the newest runs.")] = 20,
    config: ConfigOption = None,
    data_dir: DataDirOption = None,
    json: JsonOption = False,
) -> None:
    """Rerun your agent against a recorded run, or send the run's prompts to a real model.

    \b
    full_mock    recorded model answers, recorded tool results
    mock_llm     recorded model answers, the agent's own tools
    mock_tools   the model at --endpoint, recorded tool results
    strict       the model at --endpoint with temperature 0, the agent's own tools

    With --endpoint and neither a command nor --port, the recorded prompts are sent as they are.
    Exits 3 if the run did not go as recorded.
    """
    from ...analysis.period import BEGINNING, moment
    from ...analysis.replay.recording import check_run, check_runs, load_recording
    from .. import replay_text as text
    from ..output import print_json

    if check:
        if trace_id:
            states = ask(config, data_dir, check_run, trace_id)
        else:
            states = ask(config, data_dir, check_runs, moment(since, BEGINNING), limit)
        (print_json if json else text.print_replayability)(states)
        raise typer.Exit(CHECK_FAILED if trace_id and states[0].obstacle else 0)
    if not trace_id:
        raise UserError("Give a trace id. `spanmill replay --check` lists the runs that can be replayed.")
    mode = mode or (Mode.mock_tools if endpoint else Mode.full_mock)
    sends_prompts = bool(endpoint) and not command and port is None
    if bool(endpoint) != (mode in (Mode.mock_tools, Mode.strict)):
        raise UserError(f"The mode {mode} {'takes no' if endpoint else 'needs an'} --endpoint.")
    if not endpoint and (model or param or api_key_env):
        raise UserError("--model, --param and --api-key-env need the --endpoint of a real model.")
    if not sends_prompts and (without or trials or api or (call and not listing)):
        raise UserError("--without, --trials, --call and --api need an --endpoint, and no command or --port.")
    if without and len(call or ()) > 1:
        raise UserError("--without takes one --call at a time.")
    parameters = ({"temperature": 0} if mode == Mode.strict else {}) | dict(map(_parameter, param or ()))

    # From here on the data folder is free, however long the agent or the model takes.
    recording = ask(config, data_dir, load_recording, trace_id, ignore or ())
    if listing:
        from ...analysis.replay.listing import list_calls

        return (print_json if json else text.print_calls)(list_calls(recording.transcript, call or ()))

    from ...analysis.replay.upstream import Upstream

    upstream = Upstream(endpoint, api_key_env, model, parameters) if endpoint else None
    if not (upstream and sends_prompts):
        from ..rerun import rerun

        raise typer.Exit(rerun(recording, mode, upstream, command, port or 0, keep_going, json))

    from ...analysis.replay.ablation import ablate, store_edge
    from ...analysis.replay.trials import Sender, send_prompts

    sender = Sender(recording, upstream, api)
    if without:
        ablation = ablate(sender, without, call[0] if call else None, trials or _ABLATION_TRIALS)
        if ablation.edge:
            ask(config, data_dir, store_edge, ablation.edge)
        return (print_json if json else text.print_ablation)(ablation)
    typer.echo(f"Sending {len(sender.calls(call or ())) * (trials or 1):,} requests.", err=True)
    results = send_prompts(sender, call or (), trials or 1)
    (print_json if json else text.print_trials)(results)
    raise typer.Exit(CHECK_FAILED if results.changed else 0)


def _parameter(text: str) -> tuple[str, object]:
    import msgspec

    name, equals, value = text.partition("=")
    if not (name and equals):
        raise UserError(f"--param takes NAME=VALUE, such as temperature=0, not {text!r}.")
    try:
        return name, msgspec.json.decode(value)
    except msgspec.DecodeError:
        return name, value
