"""The forward-backward algorithm over the hidden discrete variables of a chain. Messages are (states, steps)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bnlang.core import Network
from bnlang.errors import ImpossibleEvidence
from bnlang.inference.execution.underflow import log_sum
from bnlang.sequences.chain import Chain, Stage
from bnlang.sequences.pieces import Advance, Pass, Rows
from bnlang.sequences.potentials import StepPotential
from bnlang.sequences.transitions import TINY, Logs, Plain, Transition

_STEPS_TO_FORGET = 128  # a chain is given at least so many, which may take it through two pieces
_DEAR_CELLS = 2**10  # a step with so many takes longer than Python's calls, so its pieces had better wait their turn
_PIECES_PER_STATE = 3  # with fewer, running every piece from every state takes longer than running them in turn

Visit = Callable[[Rows, np.ndarray], None]  # is shown some steps with their backward messages, perhaps more than once


class Beliefs:
    """The forward messages of a chain under a network's numbers. The backward ones are sent when they are needed."""

    def __init__(self, chain: Chain, network: Network, may_be_impossible: bool = False) -> None:
        self._timeline = chain.timeline
        for arithmetic in Plain, Logs:  # logs only if something that matters may have underflowed
            self._stages: list[_Messages] = []
            belief = np.full((1, chain.stages[0].pieces.cases), arithmetic.one)
            for stage in chain.stages:
                transition = Transition(network, chain.policy, stage.step, stage.potentials, arithmetic)
                self._stages.append(_Messages(stage, transition, belief))
                belief = self._stages[-1].leaving
            if arithmetic is Plain and all(one.is_safe() for one in self._stages):
                return
        impossible = np.concatenate([one.pieces.positions[one.totals == -np.inf] for one in self._stages])
        if len(impossible) and not may_be_impossible:
            error = ImpossibleEvidence("this step is impossible after those before it")
            error.row = int(impossible.min())
            raise error

    def step_logs(self) -> Iterator[tuple[Stage, np.ndarray]]:
        """For each stage, the log-likelihood of each step given those before it."""
        for one in self._stages:
            yield one.stage, one.arithmetic.logs(one.totals) + one.transition.log_scale(one.pieces.size)

    def write_target(self, out: np.ndarray, smooths: bool) -> None:
        """Writes its posterior at each position into `out`, which is (cells, states)."""
        later = None
        for one in reversed(self._stages):
            name, after = self._timeline.target_at(one.stage.number), one.stage.step.after
            is_hidden = name in after  # or else it is observed, or comes later
            write = partial(one.write, out, after.index(str(name))) if is_hidden else lambda *_: None
            if smooths:
                later = one.backward(later, write)
            else:
                for _, rows in one.pieces.runs(len(one.forward)):
                    write(rows, np.array(one.arithmetic.one))

    def posteriors(self) -> Iterator[tuple[StepPotential, np.ndarray]]:
        """For each potential, the expected weight of the cases in (its patterns, its scope's states)."""
        later = None
        for one in reversed(self._stages):
            later, found = one.posteriors(later)
            yield from zip(one.stage.potentials, found)


class _Messages:
    """Those of one stage. `forward` has the distribution of what each step passes on, given the evidence so far."""

    def __init__(self, stage: Stage, transition: Transition, entering: np.ndarray) -> None:
        self.stage, self.pieces = stage, stage.pieces
        self.transition, self.arithmetic = transition, transition.arithmetic
        kept = np.empty((transition.sizes[1] + 1, self.pieces.size))  # one large array costs few page faults
        self.forward, self.totals = kept[1:], kept[0]  # a total is what its message was divided by

        def advance(belief: np.ndarray, rows: Rows) -> np.ndarray:
            belief = transition.forward(belief, rows)
            self.totals[rows] = self.arithmetic.normalise(belief)
            self.forward[:, rows] = belief
            return belief

        done = self._passed(True, entering[:, : self.pieces.cases], advance, transition.forward)
        self._entries, self.leaving = done.entries, done.leaving

    def is_safe(self) -> bool:
        """Whether plain numbers lost nothing that matters. A lost state is harmless if any other can lead to it."""
        transition, forward = self.transition, self.forward
        if self.totals.min() < TINY:
            return False
        return transition.mixes or (transition.least > math.log(TINY) and not ((forward < TINY) & (forward > 0)).any())

    def backward(self, later: np.ndarray | None, visit: Visit) -> np.ndarray:
        """From the backward messages of the next stage, in the cases that go on to it, to those of the one before."""
        transition, arithmetic = self.transition, self.arithmetic

        def apply(belief: np.ndarray, rows: Rows) -> np.ndarray:
            if not (arithmetic.in_logs or transition.mixes):  # a state that cannot occur must not dwarf the others
                belief = belief * (self.forward[:, rows] > 0)
            return transition.backward(belief, rows)

        def advance(belief: np.ndarray, rows: Rows) -> np.ndarray:
            visit(rows, belief)
            arithmetic.normalise(belief := apply(belief, rows))
            return belief

        entering = np.full((len(self.forward), self.pieces.cases), arithmetic.one)
        if later is not None:
            entering[:, : later.shape[1]] = later
        return self._passed(False, entering, advance, apply).leaving

    def write(self, out: np.ndarray, axis: int, rows: Rows, backward: np.ndarray) -> None:
        """The posterior of one of the variables that these steps pass on."""
        belief = self.transition.marginal(self.arithmetic.times(self.forward[:, rows], backward), axis)
        self.arithmetic.normalise(belief)
        places = self.pieces.positions[rows] * len(belief) + np.arange(len(belief))[:, None]
        out.reshape(-1)[places] = self.arithmetic.plain(belief)

    def posteriors(self, later: np.ndarray | None) -> tuple[np.ndarray, list[np.ndarray]]:
        """The result of `backward`, and the posterior of each potential."""
        arithmetic, transition, pieces = self.arithmetic, self.transition, self.pieces
        singles, pairs = np.empty(self.forward.shape), list[np.ndarray]()  # of each step's way out, and of both ways
        earlier = self.backward(later, lambda rows, belief: singles.__setitem__((..., rows), belief))
        weights = np.log(self.stage.weights) if arithmetic.in_logs else self.stage.weights
        for steps, rows in pieces.runs(transition.row_cells):
            product = arithmetic.times(self.forward[:, rows], singles[:, rows])
            share = arithmetic.over(weights[rows], arithmetic.total(product))
            parts = (self.forward[:, pieces.rows[step - 1]] if step else self._entries for step in steps)
            before = np.hstack([part[:, : pieces.counts[step]] for step, part in zip(steps, parts)])
            arithmetic.times(before, arithmetic.over(share, self.totals[rows]), out=before)
            found = transition.pairs(before, singles[:, rows], rows)
            pairs.append(found if transition.varies or not pairs else pairs.pop() + found)
            singles[:, rows] = arithmetic.plain(arithmetic.times(product, share, out=product))
        return earlier, transition.by_pattern(singles, np.concatenate(pairs, 2))

    def _passed(self, is_forward: bool, entering: np.ndarray, advance: Advance, apply: Advance) -> Pass:
        """`apply` is `advance` without normalising, and without keeping anything.

        Once two runs agree they always will, as nonnegative matrices never widen such a gap (Birkhoff 1957).
        """
        pieces = self.pieces
        done = Pass(pieces, is_forward, entering[:, pieces.case], advance, self.arithmetic.are_close)
        done.entries[:, done.sinks] = self.arithmetic.one
        if len(done.sinks) and self.transition.row_cells > _DEAR_CELLS:
            done.run_in_turn()
            return done
        done.run()
        if not done.settles(-(-_STEPS_TO_FORGET // len(pieces.rows))):
            if len(pieces.case) < _PIECES_PER_STATE * len(entering):
                done.run_in_turn()
            else:
                done.entries[:, done.sinks] = self._composed(done, apply)
                done.run()
        return done

    def _composed(self, done: Pass, apply: Advance) -> np.ndarray:
        """The entries of the sinks, from each piece's transfer matrix, which is in logs and is (from, to)."""
        arithmetic, states = self.arithmetic, len(done.entries)

        def transfers_from(state: int) -> np.ndarray:
            def advance(belief: np.ndarray, rows: Rows) -> np.ndarray:
                totals = arithmetic.normalise(belief := apply(belief, rows))
                scales[: len(totals)] += arithmetic.logs(totals)
                return belief

            starts, scales = done.entries.copy(), np.zeros(done.entries.shape[1])
            starts[:, done.sinks] = np.where(np.arange(states) == state, arithmetic.one, arithmetic.zero)[:, None]
            return arithmetic.logs(done.through(starts, advance)) + scales

        def then(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
            product = log_sum(earlier[:, :, None] + later, 1)
            return product - product.max((0, 1), initial=-1e300)

        logs = done.composed(np.array([*map(transfers_from, range(states))]), then)[0]
        Logs.normalise(logs)
        return arithmetic.from_logs(logs)
