"""The commands that keep a campaign going: `schedule`, `serve` and `prune`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from segeval_dist.cli.options import check_out, duration, say
from segeval_dist.errors import InputError, redacted


def flow_parameters(options: Namespace) -> dict[str, Any]:
    """They are stored on the Prefect server, and used from another folder."""
    from segeval_dist.engine.plan import check_block
    from segeval_dist.engine.runners import check_workers
    from segeval_dist.environment import checkpoint_place

    check_out(options, is_recorded=True)
    check_block(options.block)
    check_workers(options.workers, options.scheduler)
    for address in filter(None, (options.scheduler, options.checkpoints)):
        if redacted(address) != address:
            raise InputError(f"{address}: an address must not hold a key or a password. Remove them.")
    return {
        "out": options.out and str(options.out.absolute()),
        "maps": options.maps,
        "workers": options.workers,
        "scheduler": options.scheduler,
        "block": options.block,
        "checkpoints": options.checkpoints and checkpoint_place(options.checkpoints),
    }


def schedule(options: Namespace) -> None:
    from segeval_dist.campaign import Campaign
    from segeval_dist.engine.support import check_request
    from segeval_dist.service.prefect_settings import configure_command

    campaign, parameters = Campaign.load(options.campaign), flow_parameters(options)
    check_request(campaign)
    configure_command(console_level="ERROR" if options.pool or options.remove else "INFO")
    from segeval_dist.service import schedule as deployments

    if options.remove:
        say(f"Removed the deployment {deployments.remove(campaign)}.")
        return
    timing = deployments.parse_schedule(options.cron, options.every and duration(options.every), options.timezone)
    if options.pool:
        name = deployments.deploy(campaign, timing, parameters, options.pool)
        say(f"The workers of the pool '{options.pool}' will run the deployment {name}.")
    else:
        deployments.serve_here(campaign, timing, parameters, say)


def serve(options: Namespace) -> None:
    from segeval_dist.web.serving import serve_history

    serve_history(options.host, options.port, say)


def prune(options: Namespace) -> None:
    from segeval_dist.campaign import Campaign, Places
    from segeval_dist.engine.checkpoints import Checkpoints
    from segeval_dist.environment import checkpoint_bytes, checkpoint_place
    from segeval_dist.layers.stores import store_at
    from segeval_dist.values import counted

    room = checkpoint_bytes(options.max_size)
    seconds = duration(options.older_than).total_seconds() if options.older_than else float("inf")
    places = Campaign.load(options.campaign).places if options.campaign else Places(Path())
    store = store_at(checkpoint_place(options.checkpoints), places)
    removed, removed_bytes, kept, kept_bytes = Checkpoints.at(store).prune(room, seconds)
    print(
        f"Removed {counted(removed, 'checkpoint')} ({removed_bytes / 1e6:,.1f} MB) from {store.root}, "
        f"and kept {kept:,} ({kept_bytes / 1e6:,.1f} MB)."
    )
