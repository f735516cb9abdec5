import pytest

from operant.lattice import Agent, Field, IdentityCopy, Lattice, LatticeTask, Line1D, Reward, Scatter

ROOM = Lattice(Line1D(4), [Field("heat")], [IdentityCopy("heat")])
FADING = Lattice(Line1D(4), [Field("heat"), Field("food")], [IdentityCopy("heat")], on_reset=[Scatter("food")])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Reward(fields=[("heat", 1), ("heat", 2)]), "'heat' 2 weights"),
        (lambda: LatticeTask(ROOM, [Agent(), Agent(reward=Reward(goal=1))]), r"goal reward of agents\[1\] has no"),
        (lambda: LatticeTask(ROOM, [Agent()], meeting_ends=True), "meeting_ends has no effect"),
        (lambda: LatticeTask(ROOM, [Agent(min_distance=2)]), "min_distance has no effect"),
        (lambda: LatticeTask(ROOM, [Agent(reward=Reward(distance=1))]), "distance reward has no effect"),
        (lambda: LatticeTask(ROOM, [Agent(reward=Reward(meeting=1))]), "meeting reward has no effect"),
        (lambda: LatticeTask(ROOM, [Agent(solid=True), Agent()]), "only one agent is solid"),
        (lambda: LatticeTask(ROOM, [Agent(solid=True)] * 2, meeting_ends=True), "solid agents never meet"),
        (lambda: LatticeTask(FADING, [Agent()]), "writes to 'food' lasts only one tick"),
    ],
)
def test_a_setting_without_effect_warns_at_the_callers_line(make, message):
    with pytest.warns(UserWarning, match=message) as caught:
        make()
    assert [warning.filename for warning in caught] == [__file__]
