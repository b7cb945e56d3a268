from collections.abc import Iterable
from pathlib import Path
from typing import Any

from support.running import Result
from support.trees import snapshot


def column(result: Result, field: str) -> list[Any]:
    return [node[field] for node in result.summary["nodes"]]


def assert_copied(hosts: Any, numbers: Iterable[int] | None = None) -> None:
    source = snapshot("source")
    for number in numbers or hosts.numbers:
        assert snapshot(hosts.home(number) / "copy") == source, number


def size_of(tree: str) -> int:
    return sum(path.lstat().st_size for path in Path(tree).rglob("*") if path.is_file())
