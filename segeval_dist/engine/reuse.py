"""Tallying only what no checkpoint holds.

A region is kept in shares, one for each model and one for the experts among themselves, so that a new model leaves
the others' valid. A share's key is the digest of what a worker would be sent to compute it, with the versions of the
files in it. Patches are kept before any join, and so depend on their own chunks alone. What depends on far boundaries
is kept under the key of the whole image.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from segeval_dist.blocks.block import OF_MODELS, LayerKey
from segeval_dist.blocks.findings import Findings
from segeval_dist.blocks.outline import Outline
from segeval_dist.engine import regions
from segeval_dist.engine.checkpoints import Checkpoints, remembered
from segeval_dist.engine.plan import Job
from segeval_dist.engine.regions import Region
from segeval_dist.measures import Tallies
from segeval_dist.packing import digest
from segeval_dist.window import Window

Share = tuple[str, ...]  # of `Job.subjects`


def reusing(job: Job, window: Window, compute: Callable[[Job], Region]) -> Region:
    """The window's region. `compute` is given the job for the shares that are not kept, if there are any."""
    if job.checkpoints is None:
        return compute(job)
    keys = share_keys(job.checkpoints, job, window)
    found = job.checkpoints.load(keys.values())
    kept = {share: Region(*found[key]) for share, key in keys.items() if key in found}
    parts = list(kept.values())
    if missing := [share for share in keys if share not in kept]:
        fresh = compute(job.only([subject for share in missing for subject in share]))
        trouble = job.checkpoints.save({keys[share]: _part(fresh, share) for share in missing})
        parts.append(replace(fresh, trouble=fresh.trouble or trouble))
    blocks = max(part.blocks for part in parts)
    return Region(
        Outline(window, {key: sides for part in parts for key, sides in part.outline.sides.items()}),
        {key: tally for part in parts for key, tally in part.tallies.items()},
        blocks,
        Findings.union(part.findings for part in parts),
        parts[-1].reused + sum((blocks - len(part.deferred)) * len(share) for share, part in kept.items()),
        parts[-1].trouble,
    )


def tally_patch(job: Job, patch: Window) -> Region:
    compute = partial(regions.tally_patch, patch=patch)
    # A patch that is the whole image is kept as that.
    return compute(job) if patch == job.window else reusing(job, patch, compute)


def revisit(image_key: str, job: Job, patch: Window, windows: Sequence[Window], whole: Region) -> Tallies:
    waiting = sorted((key, sorted(tally.deferred.intersection(windows))) for key, tally in whole.tallies.items())
    return remembered(job.checkpoints, [image_key, waiting], partial(regions.revisit, job, patch, windows, whole))


def image_key(job: Job) -> str:
    return digest(list(share_keys(job.checkpoints, job, job.window).values())) if job.checkpoints else ""


def share_keys(checkpoints: Checkpoints, job: Job, window: Window) -> dict[Share, str]:
    rules, versions = job.rules, job.image.versions
    # The ceiling's pixels depend on every model where one may ignore some, or is scored on some in another image.
    together = rules.ceiling and (rules.ignore_unclassified or bool(job.image.elsewhere))
    shares = [job.subjects] if together else [(subject,) for subject in job.subjects]
    return {share: checkpoints.key(window, _described(job.only(share), versions)) for share in shares}


def _described(job: Job, versions: Mapping[LayerKey, str]) -> list[object]:
    layers = sorted((key, versions[key]) for key in job.image.layers)
    return [layers, job.image.elsewhere, job.without_layers().image, job.rules, job.talliers, job.sizes.block]


def _part(region: Region, share: Share) -> tuple[Outline, Tallies, int, Findings]:
    def belongs(key: LayerKey) -> bool:
        return key.role not in OF_MODELS or key.name in share

    sides = {key: lines for key, lines in region.outline.sides.items() if belongs(key)}
    tallies = {key: tally for key, tally in region.tallies.items() if key.model in share}
    return Outline(region.outline.window, sides), tallies, region.blocks, region.findings.about(belongs)
