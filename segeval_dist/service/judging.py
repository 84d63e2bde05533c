"""The end of a recorded run: its tallies are scored, judged beside earlier runs, and kept."""

from collections.abc import Sequence

from segeval_dist.engine.plan import Plan
from segeval_dist.engine.regions import Region
from segeval_dist.engine.steps import Scored, reduce_images
from segeval_dist.history import History
from segeval_dist.history.tallies import store_tallies
from segeval_dist.history.writing import Entry, as_json
from segeval_dist.result.verdicts import headline
from segeval_dist.service.baselines import Baselines
from segeval_dist.service.evidence import gather_evidence
from segeval_dist.service.losses import check_evidence
from segeval_dist.values import Json


def judge_and_keep(entry: Entry, plan: Plan, regions: Sequence[Region]) -> tuple[Scored, Json]:
    """`regions` are the images' final tallies. Returns the scores, and the result's content."""
    scored = reduce_images(plan, regions)
    tallies, documents = store_tallies(scored.scorer)
    entry.keep(documents.values())
    history, evidence = History(entry.database), gather_evidence(plan, regions)
    earlier_runs = history.baselines(entry.campaign)
    evidence_section, stored_evidence = check_evidence(history, earlier_runs, plan.written, evidence)
    scored.document["run"] |= {"id": entry.id, "evidence": evidence_section}
    document = scored.judged(Baselines(history, earlier_runs, plan.campaign, tallies, evidence).of)
    entry.keep_result(
        document,
        sums=as_json(tallies.model_dump()),
        evidence=as_json(stored_evidence.model_dump(exclude_defaults=True)),
        headline=headline(document["models"]) or "alpha",
    )
    return scored, document
