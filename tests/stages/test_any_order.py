"""Edits, approvals, evacuations and failed runs in a stack with stages, in any order."""

import random
from dataclasses import replace

from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from moorage.kube.health import unsettled
from tests.plan.story import Files
from tests.plan.test_any_order import SEED, WEB, Days, run_sequences
from tests.plan.world import World
from tests.support.objects import image_of

ORDER = ("edge", "west", "east")
SOAK = 3600
EDITS = {
    "image": ["web:1", "web:2", "web:3", "never-ready:4", "never-ready:5"],
    "replicas": [3, 6],
    "weights": [dict.fromkeys(ORDER, 1), {"edge": 1, "west": 2}, {"west": 1, "east": 2}],
    "hold": [None, None, "west", "east"],
    "on_leave": ["drain"],
    "mode": ["managed", "federated"],
    "declared": [False],
}


class StagedDays(Days):
    """The stages are edge, which may soak, then west, and east, which needs an approval."""

    @initialize(seed=SEED, mode=st.sampled_from(["managed", "federated"]))
    def first_day(self, seed, mode):
        self.world, self.files = World(), Files(dict.fromkeys(ORDER, 1), mode=mode)
        self.history, self.by_hand, self.unowned, self.armed = [], False, False, False
        self.let_go, self.random = False, random.Random(seed)
        assert self.up(None, False) == "green"
        self.soaks, self.word_given = self.random.random() < 0.4, False
        self.world.config["moorage:stages"] = [
            {"name": "canary", "clusters": ["edge"], "soak": f"{SOAK * self.soaks}s"},
            {"name": "second", "clusters": ["west"]},
            {"name": "last", "clusters": ["east"], "approval": True},
        ]
        self.files = replace(self.files, on_failure=self.random.choice(["halt", "revert"]))
        self.history, self.world.watch = [self.files], self.check_the_order
        self.ran = {name: {"web:1"} for name in ORDER}

    @rule(seed=SEED)
    def go_on(self, seed):
        draw, world = random.Random(seed + self.random.getrandbits(32)), self.world
        events = ["image", "edit", "again", "approve", "revert", "evacuate", "return"]
        (event,) = draw.choices(events, [6, 2, 2, 6, 2, 2, 2])
        world.approve, files = [], self.files
        if event == "image":
            files = replace(files, image=draw.choice(EDITS["image"]), declared=True)
        elif event == "edit":
            files = files.edited_at_random(draw, EDITS)
        elif event == "revert":
            files = draw.choice(self.history[-3:])
        elif event == "evacuate" and not files.evacuate:
            lost = draw.choice(ORDER)
            files = replace(files, evacuate=lost, skip=draw.choice([lost, None]))
        elif event == "return":
            files = replace(files, evacuate=None, skip=None)
        elif event == "approve":
            world.now += SOAK
            run = world.staged()
            world.approve = [f"{'retry' if run.progress.failure else 'last'}:{run.change.id}"]
        is_emergency = event == "evacuate" and self.files == self.history[-1] != files
        self.files, failure = files, draw.choice([None, None, None, draw.randrange(30)])
        self.word_given |= bool(world.approve)
        outcome = self.up(failure, draw.random() < 0.5)
        if outcome == "refused":
            codes = {each.code for each in world.plan().findings.refusals}
            note(codes)
            # Only a move that an earlier run left halfway may stand in an evacuation's way.
            in_the_way = {"rollout-failed", "drift", "stale-approval"}
            assert not (is_emergency and world.last.paused and codes & in_the_way)
            self.files = self.history[-1]

    def check_the_order(self):
        """A running copy gets an image that it never had only through the gates."""
        world, files, run = self.world, self.files, self.world.last
        lives = {name: live for name in ORDER if (live := world.live[name].get(WEB))}
        for name, live in lives.items():
            image, is_staged = image_of(live), (name, WEB) in run.pending
            if image not in self.ran[name] and is_staged:
                assert name in run.released, f"{image} leaked to {name}"
                assert name != "east" or self.word_given
                for earlier in ORDER[: ORDER.index(name)]:
                    if earlier in run.change.reaches and earlier not in files.held:
                        has = run.outcome.record.copies.get((earlier, WEB))
                        if has and not has.departure:
                            assert image_of(lives[earlier]) == image
                            assert not unsettled(lives[earlier]), f"{name} went before {earlier}"
            elif image not in self.ran[name]:
                # Only a cluster that joins a placement, or is adopted anew, has nothing to keep.
                (step,) = (s for s in run.whole.steps if (s.cluster, s.ref) == (name, WEB))
                assert not (step.live and step.recorded) or step.recorded.departure, step
            self.ran[name].add(image)

    def check_the_clusters_match(self):
        run, files = self.world.last, self.files
        if not (run and files.declared):
            return super().check_the_clusters_match()
        lives = {n: e for n in ORDER if n != files.skip and (e := self.world.live[n].get(WEB))}
        # A hold keeps a count as it is, and an evacuated cluster's share with it.
        if files.hold not in files.weights and not self.unowned:
            stays = files.weights.keys() == {files.evacuate}
            assert stays or sum(e["spec"]["replicas"] for e in lives.values()) == files.replicas
        if not (run.wait or files.evacuate):
            placed = (lives[name] for name in files.weights.keys() - files.held)
            assert {image_of(each) for each in placed} <= {files.image}
        return None

    def check_the_next_plan_is_empty(self):
        run = self.world.last
        self.world.approve = []
        if not (run and run.wait):
            super().check_the_next_plan_is_empty()
        elif run.wait.what == "approval":
            again = self.world.staged()
            assert (again.wait, again.released) == (run.wait, set())
            super().check_the_next_plan_is_empty()


def test_no_stage_is_passed_over_in_any_order(request):
    run_sequences(StagedDays, request.config.getoption("--sequences") // 3)
