"""The order of steps that depend on each other."""

import heapq
from graphlib import CycleError, TopologicalSorter


def find_cycle(needs: dict[str, list[str]]) -> list[str]:
    """Steps of which each needs the next, ending with the first again; empty if there are none."""
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


def in_order(needs: dict[str, list[str]]) -> list[str]:
    """The steps in the order given, except that each waits for those it needs."""
    position = {name: index for index, name in enumerate(needs)}
    sorter = TopologicalSorter(needs)
    sorter.prepare()
    ready: list[tuple[int, str]] = []
    ordered: list[str] = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, (position[name], name))
        ordered.append(heapq.heappop(ready)[1])
        sorter.done(ordered[-1])
    return ordered
