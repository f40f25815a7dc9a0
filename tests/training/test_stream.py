from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from atdsr.data import BicubicDataset
from atdsr.data.stream import BatchPlan, SampleStream, Stage, stages_of
from atdsr.errors import AtdsrError
from atdsr.options.training import MixingOptions
from tests.training.custom import DrawnDataset

MIXUP = MixingOptions(mixup=True)


class Numbered:
    """Image i is the i-th unit vector, so a blend shows its ingredients."""

    def __len__(self):
        return 64

    def __getitem__(self, index):
        image = torch.eye(64)[index].reshape(1, 8, 8)
        return {"lq": image, "gt": 2 * image}


def photos():
    return BicubicDataset({"dataroot_gt": "train", "phase": "train", "scale": 2, "gt_size": 8})


def plan(batch):
    return BatchPlan((Stage(1, 8, batch),), 1)


stages = st.lists(st.builds(Stage, st.integers(1, 5), st.just(8), st.integers(1, 5)), min_size=1, max_size=4)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(stages, st.integers(1, 3), st.integers(0, 20))
def test_steps_take_consecutive_samples_and_a_resumed_plan_agrees(stages, batches, done):
    whole = BatchPlan(tuple(stages), batches)
    taken = [number for step in range(1, 25) for number in whole.samples(step)]
    assert taken == list(range(len(taken)))
    resumed = BatchPlan(tuple(stages), batches, done, whole.samples(done + 1).start)
    assert all(resumed.samples(step) == whole.samples(step) for step in range(done + 1, 25))


def test_the_stages_of_the_akdt_recipe_change_after_their_last_step():
    block = {
        "batch_size_per_gpu": 8,
        "iters": [92000, 64000, 48000, 36000, 36000, 24000],
        "gt_sizes": [128, 160, 192, 256, 320, 384],
        "mini_batch_sizes": [8, 5, 4, 2, 1, 1],
    }
    recipe = BatchPlan(stages_of(block), 4)
    seen = [
        (recipe.stage(step).gt_size, len(recipe.samples(step))) for step in (92000, 92001, 300000, 300001)
    ]
    assert seen == [(128, 32), (160, 20), (384, 4), (384, 4)]


def test_each_pass_visits_every_image_once_in_an_order_of_the_seed():
    def passes(seed):
        stream = SampleStream(Numbered(), plan(1), seed)
        return [[stream.index(64 * epoch + n) for n in range(64)] for epoch in range(2)]

    first, second = passes(0)
    assert sorted(first) == sorted(second) == list(range(64))
    assert first != second
    assert passes(0) == [first, second]
    assert passes(1)[0] != first


def test_without_shuffling_images_come_in_order():
    stream = SampleStream(Numbered(), plan(1), 0, shuffle=False)
    assert [stream.index(number) for number in (0, 1, 63, 64)] == [0, 1, 63, 0]


@pytest.mark.parametrize("make", [photos, lambda: DrawnDataset({})])
def test_crops_and_draws_do_not_repeat_from_pass_to_pass(make):
    stream = SampleStream(make(), plan(3), 0, shuffle=False)
    images = [image.numpy().tobytes() for step in range(1, 9) for image in stream[step]["gt"]]
    assert len(set(images)) > 20  # of 24, a few may agree by chance; repeated draws would give 5 at most
    assert torch.equal(stream[2]["gt"], SampleStream(make(), plan(3), 0, shuffle=False)[2]["gt"])


@pytest.mark.parametrize("world_size", [2, 3, 7])
def test_ranks_divide_the_same_mixed_batch(world_size):
    dataset = photos()
    whole = SampleStream(dataset, plan(5), 0, mixing=MIXUP)[3]
    shares = [
        SampleStream(dataset, plan(5), 0, mixing=MIXUP, rank=rank, world_size=world_size)[3]
        for rank in range(world_size)
    ]
    for key in ("lq", "gt"):
        assert torch.equal(torch.cat([share[key] for share in shares if share["weight"]]), whole[key])
    assert sum(share["weight"] for share in shares) == pytest.approx(world_size)


def test_mixup_blends_every_pair_with_another_by_one_draw():
    batch = SampleStream(Numbered(), plan(8), 0, shuffle=False, mixing=MIXUP)[1]
    blend = batch["lq"].flatten(1)[:, :8]
    assert torch.equal(batch["gt"], 2 * batch["lq"])
    assert len(blend.diagonal().unique()) == 1
    assert (blend > 0).sum(1).tolist() == [2] * 8
    torch.testing.assert_close(blend.sum(0), torch.ones(8))


def test_mixup_with_identity_leaves_half_the_steps_and_draws_from_beta():
    mixing = MixingOptions(mixup=True, use_identity=True, mixup_beta=1.2)
    stream = SampleStream(Numbered(), plan(2), 0, shuffle=False, mixing=mixing)
    own = torch.tensor([stream[step + 1]["lq"].flatten(1)[0, 2 * step % 64] for step in range(600)])
    assert Counter((own == 1).tolist())[True] == pytest.approx(300, abs=40)
    assert float(own[own < 1].var()) == pytest.approx(1 / (4 * (2 * 1.2 + 1)), rel=0.15)


def test_stages_crop_the_patches_of_another_dataset_in_register():
    stream = SampleStream(DrawnDataset({}), BatchPlan((Stage(1, 8, 3), Stage(1, 16, 2)), 1), 0)
    assert stream[1]["gt"].shape == (3, 3, 8, 8)
    assert stream[2]["gt"].shape == (2, 3, 16, 16)
    assert torch.equal(stream[1]["gt"][..., ::2, ::2], stream[1]["lq"])


def test_a_subclass_of_our_dataset_keeps_its_own_getitem():
    class Negative(BicubicDataset):
        def __getitem__(self, index):
            pair = super().__getitem__(index)
            return {**pair, "gt": -pair["gt"]}

    assert SampleStream(Negative(photos().opt), plan(2), 0)[1]["gt"].max() < 0


def test_a_dataset_without_pairs_is_refused():
    with pytest.raises(AtdsrError, match="must give `lq` and `gt`"):
        SampleStream([{"gt": torch.zeros(1)}], plan(1), 0)[1]
