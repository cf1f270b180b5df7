"""Annealing over orders of the variables, in which each takes its best parents among those before it."""

from __future__ import annotations

import math
from bisect import insort

import numpy as np

from bnlang.learning.structure.climbing import climb
from bnlang.learning.structure.families import Families, Graph, members, parents_first

Choice = tuple[float, int]  # a set of parents: its cost (the score, negated) and its mask
import os

HOT, COLD, SWEEPS, ROUNDS, BUDGET = eval(os.environ.get("P", "30,1,60,4,4e9"))


def anneal(families: Families, rng: np.random.Generator) -> Graph:
    best = climb(families, families.rules.required)
    walk = _Walk(families, best)
    lowest = walk.cost
    for r in range(ROUNDS):
        for step, temperature in enumerate(np.geomspace(HOT, COLD, SWEEPS).tolist()):
            walk.exploring = families.work < BUDGET * (r * SWEEPS + step + 1) / (ROUNDS * SWEEPS)
            for variable, luck in zip(rng.permutation(families.size).tolist(), rng.random(families.size).tolist()):
                walk.move(variable, temperature, luck)
                if walk.cost < lowest - families.tie:
                    lowest, best = walk.cost, walk.graph()
        walk.restart(climb(families, walk.graph()))
        if os.environ.get("V"):
            print(round(walk.cost), round(lowest), families.work, sum(map(len, walk.choices)))
        if walk.cost < lowest - families.tie:
            lowest, best = walk.cost, walk.graph()
    return climb(families, best)


class _Walk:
    def __init__(self, families, graph):
        self.families = families
        size = families.size
        self.choices = [[] for _ in range(size)]
        self.using = [{} for _ in range(size)]
        self.known = set()
        self.explored = set()
        self.exploring = True
        for child, parents in enumerate(families.rules.required):
            self._offer(child, parents, families.score(child, parents))
        self.restart(graph)

    def restart(self, graph):
        self.order = parents_first(graph)
        self.before = [0] * len(graph)
        self.current = [(0.0, 0)] * len(graph)
        self.cost = 0.0
        self.exploring = True
        mask = 0
        for child in self.order:
            self._offer(child, graph[child], self.families.score(child, graph[child]))
            self.before[child] = mask
            self._settle(child)
            mask |= 1 << child

    def graph(self):
        return [parents for _, parents in self.current]

    def move(self, variable, temperature, luck):
        order, before, current, bit = self.order, self.before, self.current, 1 << variable
        old = order.index(variable)
        del order[old]
        place = dict(zip(order, range(len(order))))
        # steps[i]: change in cost on moving from slot i to slot i + 1
        steps = {}
        for child, choices in self.using[variable].items():
            cost, parents = current[child]
            if parents & bit:
                steps[place[child]] = self._best(child, before[child] & ~bit)[0] - cost
            elif not before[child] & bit:
                barred = ~(before[child] | bit)
                for other, parents in choices:
                    if other >= cost:
                        break
                    if not parents & barred:
                        steps[place[child]] = cost - other
                        break
        own = np.full(len(order) + 1, np.inf)
        barred, end = 0, len(order) + 1
        for cost, parents in self.choices[variable]:
            if not parents & barred:
                first = max([place[p] for p in members(parents)], default=-1) + 1
                own[first:end] = cost
                if not first:
                    break
                barred, end = ~(before[order[first - 1]] & ~bit), first
        others = np.zeros(len(order) + 1)
        others[1:][list(steps)] = list(steps.values())
        costs = own + others.cumsum()
        odds = np.exp((costs.min() - costs) / temperature).cumsum()
        new = int(odds.searchsorted(luck * odds[-1], "right"))
        passed = order[min(old, new) : max(old, new)]
        order.insert(new, variable)
        for child in passed:
            before[child] ^= bit
            before[variable] ^= 1 << child
            if place[child] in steps:
                self._settle(child)
        self._settle(variable)

    def _best(self, child, allowed):
        barred = ~allowed
        for choice in self.choices[child]:
            if not choice[1] & barred:
                return choice
        return math.inf, 0

    def _settle(self, child):
        choice = self._best(child, self.before[child])
        while self.exploring and (child, choice[1]) not in self.explored:
            self._explore(child, choice[1])
            choice = self._best(child, self.before[child])
        self.cost += choice[0] - self.current[child][0]
        self.current[child] = choice

    def _explore(self, child, parents):
        self.explored.add((child, parents))
        optional = members(parents & ~self.families.rules.required[child])
        for base in [*(parents ^ 1 << parent for parent in optional), parents]:
            if (child, ~base) in self.explored:
                continue
            self.explored.add((child, ~base))
            scores = self.families.extensions(child, base)
            own = self.families.score(child, base)
            self._offer(child, base, own)
            for parent in (scores > own + self.families.tie).nonzero()[0].tolist():
                self._offer(child, base | 1 << parent, float(scores[parent]))

    def _offer(self, child, parents, score):
        if (child, parents) not in self.known:
            self.known.add((child, parents))
            if -score < self._best(child, parents)[0] - self.families.tie:
                insort(self.choices[child], (-score, parents))
                for parent in members(parents):
                    insort(self.using[parent].setdefault(child, []), (-score, parents))
