"""The file in which an application, or people, rank the models."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from segeval_dist.errors import InputError, suggest
from segeval_dist.layers.sheets import read_sheet
from segeval_dist.values import folded

JUDGES = ("application", "people")

# By judge, then by image or None for the whole campaign, then by model. 1 is the best.
Rankings = dict[str, dict[str | None, dict[str, float]]]


def read_rankings(path: Path, images: Sequence[str], models: Sequence[str]) -> Rankings:
    try:
        sheet = read_sheet(str(path), path.read_bytes(), None, _is_header, "Save it as UTF-8")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a CSV file.") from None
    if sheet is None:
        raise InputError(f"{path}: no header row has the column `model`, with `application` or `people`. Add them.")
    rankings: Rankings = defaultdict(lambda: defaultdict(dict))
    for line, cells in sheet.rows:
        row, place = dict(zip(map(folded, sheet.names), cells, strict=True)), f"{path}, line {line}"
        image = _one_of(place, "image", row["image"], images) if row.get("image") else None
        model = _one_of(place, "model", row["model"], models)
        for judge in (own for own in JUDGES if row.get(own)):
            if (
                not re.fullmatch(r"\d{1,3}([.,](0+|50?))?", row[judge])
                or (rank := float(row[judge].replace(",", "."))) < 1
            ):
                raise InputError(
                    f"{place}: '{row[judge]}' is not a rank. Write 1 for the best, 2 for the next, and so on."
                )
            if rankings[judge][image].setdefault(model, rank) != rank:
                raise InputError(f"{place}: '{model}' already has another rank there. Keep one.")
    if not any(len(set(ranks.values())) > 1 for own in rankings.values() for ranks in own.values()):
        raise InputError(f"{path}: it ranks no model above another. Give two models different ranks on one image.")
    return dict(rankings)


def _is_header(cells: list[str]) -> bool:
    names = set(map(folded, cells))
    return "model" in names and bool(names & set(JUDGES))


def _one_of(place: str, noun: str, text: str, names: Sequence[str]) -> str:
    alike = [name for name in names if folded(name) == folded(text)]
    if text not in names and len(alike) != 1:
        raise InputError(f"{place}: the campaign has no scored {noun} '{text}'. {suggest(text, names)}")
    return text if text in names else alike[0]
