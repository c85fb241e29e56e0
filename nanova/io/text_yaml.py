"""Read YAML that a user wrote. Values stay text, so a category such as `no` or `1.10` is what it says."""

import re
from collections import Counter
from typing import Any

import yaml

from nanova.base.errors import InputError

MAX_BYTES = 1_000_000
_MAX_VALUES = 100_000  # In a file, once its aliases are written out.


def load_yaml(content: bytes, example: str) -> Any:
    """Parse a file. An error shows the `example` of an entry.

    Raises
    ------
    InputError
        If the file is too large, is no valid YAML, or repeats a key.
    """
    if len(content) > MAX_BYTES:
        raise InputError(f"It has over {MAX_BYTES:,} bytes, which is the limit. Is it the right file?")
    try:
        return yaml.load(content, _TextLoader)
    except yaml.reader.ReaderError as error:
        raise InputError("It is not text in UTF-8. Save it in that encoding.") from error
    except (yaml.MarkedYAMLError, RecursionError) as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        subject = f"Line {mark.line + 1}" if mark else "It"
        advice = f"An entry looks like {example}. Put quotes around a name with any of , : [ ] {{ }} #."
        raise InputError(
            f"{subject} is not valid YAML: {getattr(error, 'problem', error)}. {advice}"
        ) from error


class _TextLoader(yaml.BaseLoader):
    """A loader that infers no types, but knows the merge key, <<."""

    flatten_mapping = yaml.SafeLoader.flatten_mapping

    def construct_document(self, node: yaml.Node) -> Any:
        if _count_values(node, {}) > _MAX_VALUES:
            raise InputError(f"With its aliases written out, it has over {_MAX_VALUES:,} values. Use fewer.")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)  # type: ignore[misc]
        return super().construct_mapping(node, deep)


_TextLoader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("<<$"), ["<"])


def _count_values(node: yaml.Node, cache: dict[yaml.Node, int]) -> int:
    """Count the values that a node stands for. An alias repeats a node, whose count is then in the cache.

    This also refuses a repeated key, since PyYAML would keep only the last value, and so lose a limit.
    """
    if node not in cache:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
            if repeated := [key for key, count in keys.items() if count > 1]:
                problem = f"{repeated[0]!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
            children = [child for pair in node.value for child in pair]
        cache[node] = 1 + sum(_count_values(child, cache) for child in children)
    return cache[node]
