import re
import time

import click

_SECONDS = {"m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DEFAULT_AGE = 30 * _SECONDS["d"]


def _parse_age(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if text == "0":
        return 0
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([mhdw])", text.lower())
    if not found:
        raise click.BadParameter(f"expected a number and one of {', '.join(_SECONDS)}, such as 14d")
    return int(float(found[1]) * _SECONDS[found[2]])


def _parse_size(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    from fa_ci.config.fields import in_bytes

    if text is None:
        return None
    try:
        size = in_bytes(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if size and text[-1].isdecimal():  # taking 50 for 50 bytes would empty the cache
        raise click.BadParameter(f"give a unit, such as {text}g")
    return size


def _size(count: int) -> str:
    return f"{count / (1 << 30):,.1f} GiB" if count >= 1 << 30 else f"{count / (1 << 20):,.1f} MiB"


@click.command(short_help="Remove fa-ci's unused images and cache entries.")
@click.option("--older-than", metavar="AGE", callback=_parse_age, help="What was last used this long ago.")
@click.option("--max-size", metavar="SIZE", callback=_parse_size, help="The oldest, until the rest fits.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
def prune(older_than: int | None, max_size: int | None, dry_run: bool) -> None:
    """Remove fa-ci's own images and cache entries, but none that is in use.

    With no option, those that were not used for 30 days. The history of benchmarks always stays.
    """
    from fa_ci.errors import InfrastructureError
    from fa_ci.flows import prune as flow
    from fa_ci.reports import wording

    age = _DEFAULT_AGE if older_than is None and max_size is None else older_than
    items, notes = flow.prune(age, max_size, dry_run=dry_run)
    verb = "would remove" if dry_run else "removed"
    for item in (item for item in items if item.fate != "kept" and (item.size or item.held_by)):
        used = time.strftime("%Y-%m-%d", time.localtime(item.used))
        fate = verb if item.fate == "removed" else item.fate
        click.echo(f"  {fate:<12} {_size(item.size):>11}  {used}  {wording.printable(item.name)}")
    for note in notes:
        click.echo(note)
    freed, total = sum(item.size for item in items if item.fate == "removed"), sum(item.size for item in items)
    click.echo(f"{verb.capitalize()} {_size(freed)}, which leaves {_size(total - freed)}.")
    if stuck := [item.name for item in items if item.fate == "stuck"]:
        raise InfrastructureError(f"could not remove {', '.join(stuck)}. Check who owns it, or what is built on it.")
