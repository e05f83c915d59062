import click

from fa_ci.cli import options
from fa_ci.errors import UsageError

DEFAULT_WORKFLOW = "fa-ci.yml"  # the one that `init` writes


@click.command(short_help="Start a workflow run on GitHub.")
@options.repository
@click.option("--workflow", metavar="FILE", help=f"The workflow's file name or id.  [default: {DEFAULT_WORKFLOW}]")
@click.option("--branch", metavar="NAME", help="The branch or tag to run it on.  [default: the default branch]")
@click.option("--event-type", metavar="TYPE", help="Send this repository dispatch instead.")
@options.workflow_inputs
@click.option("--input", "others", multiple=True, metavar="NAME=VALUE", help="Another input; repeatable.")
def dispatch(
    repository: str,
    workflow: str | None,
    branch: str | None,
    event_type: str | None,
    others: tuple[str, ...],
    **inputs: str | None,
) -> None:
    """Start a workflow run on GitHub, with the token in GITHUB_TOKEN or GH_TOKEN."""
    from fa_ci.github import api
    from fa_ci.github import dispatch as github

    if event_type is not None and (workflow or branch):
        raise UsageError("--event-type starts the workflows of the default branch. Drop --workflow and --branch.")
    if malformed := [text for text in others if not text.partition("=")[0] or "=" not in text]:
        raise UsageError(f"--input takes NAME=VALUE, not '{malformed[0]}'.")
    values = {name: value for name, _, value in (text.partition("=") for text in others)} | options.given(inputs)
    if not (token := api.token()):
        raise UsageError("dispatching needs a token. Set GITHUB_TOKEN to one that can write Actions and contents.")
    if event_type is not None:
        github.event(api.Api(token), repository, event_type, values)
        click.echo(f"Sent {event_type} to {repository}.")
        return
    address = github.workflow(api.Api(token), repository, workflow or DEFAULT_WORKFLOW, branch, values)
    click.echo(f"Started {workflow or DEFAULT_WORKFLOW} in {repository}{f': {address}' if address else '.'}")
