"""The catalogue of scores, for people and for programs."""

from typing import Any

from segeval_dist.measures import FAMILIES
from segeval_dist.measures.family import Family, Score


def catalogue(families: list[str] | None = None) -> list[dict[str, Any]]:
    return [
        {
            "key": score.key,
            "family": name,
            "meaning": score.meaning,
            "range": [score.low, score.high],
            "best": score.best,
            "per_class": score.per_class,
            "combined": "pooled" if score.pooled else "averaged",
            "source": score.source or FAMILIES[name].source,
        }
        for name in families or FAMILIES
        for score in FAMILIES[name].scores
    ]


def catalogue_text(families: list[str] | None = None) -> str:
    lines = []
    for family in (FAMILIES[name] for name in families or FAMILIES):
        lines += [f"{family.name}: {family.question} Needs {family.needs.value}.", ""]
        for score in family.scores:
            _, meaning, limits, best, combined, source = _cells(family, score)
            lines += [f"  {score.key:24}{meaning}", f"  {'':24}{limits}; best {best}; {combined}; {source}"]
        lines.append("")
    return "\n".join(lines).replace("`", "").rstrip()


def catalogue_markdown(families: list[str] | None = None) -> str:
    lines = ["# Scores", "", "Made by `segeval measures --markdown`. [Measures](measures.md) has the formulas."]
    for family in (FAMILIES[name] for name in families or FAMILIES):
        lines += ["", f"## {family.name}", "", f"{family.question} Needs {family.needs.value}.", ""]
        lines += ["| Key | Meaning | Range | Best | Combined | Source |", "|---|---|---|---|---|---|"]
        lines += [f"| {' | '.join(_cells(family, score))} |" for score in family.scores]
    return "\n".join(lines)


def _cells(family: Family, score: Score) -> tuple[str, ...]:
    limits = f"{'−∞' if score.low is None else score.low} to {'∞' if score.high is None else score.high}"
    combined = ("pooled" if score.pooled else "averaged") + ", per class" * score.per_class
    best = "none" if score.best is None else str(score.best)
    return f"`{score.key}`", score.meaning, limits, best, combined, score.source or family.source
