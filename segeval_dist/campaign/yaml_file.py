"""A YAML file whose scalars stay text, so that a class called `no` or an image called `01` keeps its name."""

from pathlib import Path
from typing import Any, ClassVar

import yaml

from segeval_dist.campaign.problems import Keys
from segeval_dist.errors import InputError

_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
MOST_BYTES, MOST_VALUES, MOST_DEPTH = 64 << 20, 2_000_000, 32


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [resolver for resolver in resolvers if resolver[0] in _KEPT_TAGS]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


class YamlFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                self._refuse_excess(content := file.read(MOST_BYTES + 1))
            loader = _Loader(content)
            self._root = loader.get_single_node()
            if not isinstance(self._root, yaml.MappingNode):
                raise InputError(f"{path}: this is not a campaign. It needs keys such as `classes` and `images`.")
            self._refuse_repeats(self._root, set())
            self.content = {str(key): value for key, value in loader.construct_document(self._root).items()}
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Give the path of a campaign file.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise InputError(
                f"{path}, line {line}: this is not valid YAML: {error.problem}. Indent with spaces, close each "
                "bracket, and put 'single quotes' around text that holds any of : # { } [ ] , \\"
            ) from None
        except yaml.YAMLError:
            raise InputError(f"{path}: this is not UTF-8 text. Save the campaign file as UTF-8.") from None
        except ValueError, TypeError, LookupError, AttributeError:
            raise InputError(f"{path}: a value does not fit its tag, such as !!int. Remove the tag.") from None

    def place_of(self, keys: Keys) -> str:
        """The file, and the line of the deepest of these keys that it has."""
        node, line = self._root, 0
        for key in keys:
            entries = node.value if isinstance(node, yaml.MappingNode) else []
            entry = next((entry for entry in entries if entry[0].value == str(key)), None)
            if entry is None:
                break
            line, node = entry[0].start_mark.line, entry[1]
        return f"{self.path}, line {line + 1}"

    def _refuse_excess(self, content: bytes) -> None:
        """Before anything is built: libyaml crashes on deep nesting, and a few aliases can stand for billions."""
        if len(content) > MOST_BYTES:
            raise InputError(f"{self.path}: it is over {MOST_BYTES >> 20} MiB. Give the path of a campaign file.")
        values, sizes, opened = 0, dict[str | None, int](), list[tuple[str | None, int]]()
        for event in yaml.parse(content, _Loader):
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, values))
                # Until it is closed, an alias of it would lie inside it, without end.
                sizes[event.anchor] = MOST_VALUES
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, before = opened.pop()
                sizes[anchor] = values - before
            if isinstance(event, yaml.NodeEvent):
                values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            if len(opened) > MOST_DEPTH:
                raise InputError(f"{self.path}: it is nested more than {MOST_DEPTH} deep. Check its brackets.")
            if values > MOST_VALUES:
                raise InputError(
                    f"{self.path}: with its aliases it holds over {MOST_VALUES:,} keys and values. Write a pattern "
                    "with {image} for many images."
                )

    def _refuse_repeats(self, node: yaml.Node, visited: set[int]) -> None:
        """YAML keeps the last of two equal keys, which would drop an image or an expert unseen."""
        if not isinstance(node, yaml.MappingNode) or id(node) in visited:
            return
        visited.add(id(node))
        lines: dict[str, int] = {}
        for key, value in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise InputError(
                    f"{self.path}, line {line}: '{name}' is already given on line {lines[name]}. "
                    "Rename or remove one of them."
                )
            lines[name] = line
            self._refuse_repeats(value, visited)
