"""The matches of an error-correcting tournament, numbered as in Vowpal Wabbit so that models can be exchanged.

With e errors there are e + 1 single-elimination brackets, and the loser of a match drops into the next bracket.
Finals then choose among the winners of the brackets.
"""

from typing import NamedTuple

import numpy as np


class Brackets(NamedTuple):
    """The first nodes are the classes, and the rest are matches. A successor of 0 means none."""

    nodes: np.ndarray  # left, right, the winner's next match, the loser's, whether it ends its bracket
    last_matches: np.ndarray


def count_tournament_outputs(class_count: int, error_count: int) -> int:
    """One output per match and one per final."""
    return max((class_count - 1) * (error_count + 1) + error_count, 1)


def build_brackets(class_count: int, error_count: int) -> Brackets:
    nodes = [[0, 0, 0, 0, 0] for _ in range(class_count)]
    node_brackets = [0] * class_count
    last_matches = []
    current_round = [list(range(class_count))] + [[] for _ in range(error_count)]
    while class_count > 1 and any(current_round):
        next_round: list[list[int]] = [[] for _ in range(error_count + 2)]
        for bracket, players in enumerate(current_round):
            is_last = len(players) == 2 and (bracket == 0 or not current_round[bracket - 1])
            for left, right in zip(players[::2], players[1::2], strict=False):
                match = len(nodes)
                nodes.append([left, right, 0, 0, is_last])
                node_brackets.append(bracket)
                for player in (left, right):
                    nodes[player][2 if node_brackets[player] == bracket else 3] = match
                if nodes[left][4]:
                    nodes[left][2] = match
                if is_last:
                    last_matches.append(match)
                next_round[bracket + is_last].append(match)
                next_round[bracket + 1].append(match)
            next_round[bracket] += players[len(players) // 2 * 2 :]
        current_round = next_round[:-1]
    return Brackets(np.array(nodes, np.int32), np.array(last_matches or [0], np.int32))
