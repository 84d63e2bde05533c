"""Puts new files in the place of old ones: all of them, or none."""

import shutil
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path


def swap(
    folder: Path, old: Collection[str], new: Mapping[str, Path], always_there: Collection[str], spare: Path
) -> None:
    """Files are named by their paths in the folder. The old ones end up in `spare`.

    A reader finds those new files that are `always_there` at every moment. The other old files leave first, and the
    other new ones come last, so that even a run that is killed leaves no old map beside a new result.
    """
    replaced = [name for name in always_there if name in old]
    spare.mkdir()
    for name in replaced:
        shutil.copy2(folder / name, spare / name)
    # On Windows, a file that another program has open can be neither moved nor replaced. All is then moved back.
    with ExitStack() as undo:
        for name in old:
            if name not in replaced:
                _move(folder / name, spare / name)
                undo.callback(_move, spare / name, folder / name)
        for name in dict.fromkeys([*always_there, *new]):
            _move(new[name], folder / name)
            if name in replaced:
                undo.callback(_move, spare / name, folder / name)
            else:
                undo.callback((folder / name).unlink)
        undo.pop_all()
    for emptied in sorted({parent for name in old for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / emptied).rmdir()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.move(target)
