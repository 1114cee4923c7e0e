import io
import os
import pickle
import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import isaac_eval
from isaac_eval import InvalidCheckpoint
from isaac_eval.formats import inert_pickle
from isaac_eval.settings import Limits
from isaac_eval.trainers.rl_games.checkpoints import parse_checkpoint
from isaac_eval.trainers.rl_games.weights import actor_weights
from isaac_eval.trees import merge
from tests import toys
from tests.toys import as_bytes


def random_state(seed=0):
    state, random = toys.constant_state(0.0, epoch=7), torch.Generator().manual_seed(seed)
    for tensor in state["model"].values():
        tensor += 0.3 * torch.rand(tensor.shape, generator=random)
    return state


PLAIN = as_bytes(random_state())
OBSERVATIONS = np.random.default_rng(0).normal(size=(16, 3))


def rezipped(content, change, compression=zipfile.ZIP_STORED):
    """`change(name, bytes)` gives a member's new bytes, or None to leave it out."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w", compression) as new:
        for name in old.namelist():
            if (member := change(name, old.read(name))) is not None:
                new.writestr(name, member)
    return out.getvalue()


def with_pickle(change, content=PLAIN):
    return rezipped(content, lambda name, member: change(member) if name.endswith("data.pkl") else member)


def with_model(changes):
    state = random_state()
    state["model"] = {key: value for key, value in {**state["model"], **changes}.items() if value is not None}
    return as_bytes(state)


def with_prefix(prefix):
    state = random_state()
    return as_bytes({**state, "model": {prefix + key: value for key, value in state["model"].items()}})


def from_2022():
    state = random_state()
    keys = [key for key in state["model"] if key.startswith("running_mean_std.")]
    return as_bytes({**state, "running_mean_std": {key.partition(".")[2]: state["model"].pop(key) for key in keys}})


def loaded(content, tmp_path, params=toys.PPO):
    (tmp_path / "file.pth").write_bytes(content)
    spaces = {"observation_space": toys.OBSERVATIONS["flat"](), "action_space": toys.ACTIONS["unit"]()}
    return isaac_eval.load_policy(tmp_path / "file.pth", params, **spaces)


def digest(content):
    return actor_weights(parse_checkpoint("file.pth", content, Limits()), toys.PPO).digest


NUMPY = as_bytes({**random_state(), "epoch": np.int64(7), "best": np.float32(3), "env_state": {"levels": np.arange(3)}})
SAME = {
    "NumPy 2": NUMPY,
    "NumPy 1": with_pickle(lambda pickled: pickled.replace(b"numpy._core", b"numpy.core"), NUMPY),
    "cuda:1": with_pickle(lambda pickled: pickled.replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:1")),
    "compiled": with_prefix("_orig_mod."),
    "data parallel": with_prefix("module._orig_mod."),
    "normaliser at the top": from_2022(),
    "another critic": with_model({"a2c_network.value.bias": torch.ones(1)}),
    "deflated": rezipped(PLAIN, lambda name, member: member, zipfile.ZIP_DEFLATED),
}


@pytest.mark.parametrize("name", SAME)
def test_other_spellings_of_the_same_weights_act_the_same(name, tmp_path):
    assert SAME[name] != PLAIN
    assert np.array_equal(loaded(SAME[name], tmp_path).act(OBSERVATIONS), loaded(PLAIN, tmp_path).act(OBSERVATIONS))
    assert digest(SAME[name]) == digest(PLAIN)
    assert parse_checkpoint("file.pth", SAME[name], Limits()).epoch == 7


def test_the_normaliser_is_there_exactly_when_the_config_wants_one(tmp_path):
    without = with_model({f"running_mean_std.{part}": None for part in ("running_mean", "running_var", "count")})
    raw = merge(toys.PPO, {"config": {"normalize_input": False}})
    assert not np.allclose(loaded(without, tmp_path, raw).act(OBSERVATIONS), loaded(PLAIN, tmp_path).act(OBSERVATIONS))
    with pytest.raises(InvalidCheckpoint, match=r"no normaliser.*running_mean_std"):
        loaded(without, tmp_path)
    with pytest.raises(InvalidCheckpoint, match="normalize_input is off"):
        loaded(PLAIN, tmp_path, raw)


def test_actions_are_clamped_then_rescaled_and_observations_clipped():
    config = {"task": {"name": "Toy", "env": {"clipObservations": 5}}, "train": {"params": toys.PPO}}
    bounds = toys.spaces.Box(-0.4, 0.4, (1,))
    assert isaac_eval.load_policy(toys.constant_state(3.0), config, action_space=bounds).act([0, 0, 0]) == np.float32(
        0.4
    )
    state = random_state()
    state["model"]["a2c_network.mu.weight"] *= 0.1
    act = isaac_eval.load_policy(state, config).act
    assert act([9, 0, 0]) == act([5, 0, 0]) != act([4, 0, 0])


def flipped(content, index, bit=1):
    return content[:index] + bytes([content[index] ^ bit]) + content[index + 1 :]


_BIAS = random_state()["model"]["a2c_network.mu.weight"].numpy().tobytes()
DAMAGED = {
    "empty": b"",
    "truncated": PLAIN[: len(PLAIN) // 2],
    "incomplete": rezipped(PLAIN, lambda name, member: None if name.endswith("data/9") else member),
    "corrupt: Bad CRC": flipped(PLAIN, PLAIN.index(_BIAS)),
    "not finite": with_model({"a2c_network.mu.bias": torch.tensor([float("nan")])}),
    "not finite: running": with_model({"running_mean_std.running_mean": torch.full((3,), 1e300, dtype=torch.float64)}),
    "wrong network.*shape": with_model({"a2c_network.mu.weight": torch.zeros(1, 9)}),
    "wrong network.*lacks": with_model({"a2c_network.mu.weight": None}),
    "wrong network.*no place": with_model({"a2c_network.actor_mlp.4.weight": torch.zeros(8, 8)}),
    "not a checkpoint: it is not": b"version https://git-lfs.github.com/spec/v1\n",
    "not a checkpoint: it has neither": as_bytes({"weights": torch.zeros(3)}),
    "not a checkpoint: it holds no dict": as_bytes(torch.zeros(3)),
}


@pytest.mark.parametrize("reason", DAMAGED)
def test_damage_is_named_and_the_old_weights_stay_whole(reason, tmp_path):
    actor = loaded(as_bytes(random_state(1)), tmp_path)
    before = actor.act(OBSERVATIONS)
    (tmp_path / "bad.pth").write_bytes(DAMAGED[reason])
    with pytest.raises(InvalidCheckpoint, match=f"^{reason}"):
        actor.load(tmp_path / "bad.pth")
    assert np.array_equal(actor.act(OBSERVATIONS), before)


@pytest.mark.parametrize(
    "save", [as_bytes, pickle.dumps, lambda state: with_pickle(lambda _: pickle.dumps(state["env_state"], 4))]
)
def test_nothing_in_a_pickle_is_run(save, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InvalidCheckpoint, match=r"unsafe.*mkdir|bare pickle"):
        loaded(save({**random_state(), "env_state": Payload()}), tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (as_bytes({**random_state(), "big": torch.zeros(300_000)}), "checkpoint_mb"),
        (
            rezipped(as_bytes({**random_state(), "big": torch.zeros(300_000)}), lambda _, member: member, 8),
            "checkpoint_mb",
        ),
        (with_model({"wide": torch.zeros(1).expand(300_000)}), "checkpoint_mb"),
        (as_bytes({**random_state(), "text": "x" * 1_200_000}), "pickle_mb"),
    ],
    ids=["file", "unpacked", "expanded tensor", "pickle"],
)
def test_a_limit_is_named_with_how_to_raise_it(content, limit):
    with pytest.raises(InvalidCheckpoint, match=rf"limit of 1 MB.*eval\.limits\.{limit}="):
        parse_checkpoint("file.pth", content, Limits(**{limit: 1}))
    assert parse_checkpoint("file.pth", content, Limits(**{limit: 2})).epoch == 7


@given(
    st.lists(st.integers(0, 4), max_size=3),
    st.sampled_from(
        [torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.bool]
    ),
    st.sampled_from([lambda x: x, lambda x: x.transpose(0, -1), lambda x: x.flatten()[1::2]]),
)
def test_tensors_are_read_as_torch_reads_them(shape, dtype, view):
    tensor = view((torch.rand(shape, generator=torch.Generator().manual_seed(0)) * 100).to(dtype))
    content = as_bytes({"model": {"x": tensor, "p": torch.nn.Parameter(tensor.float())}})
    ours, theirs = parse_checkpoint("f", content, Limits()).groups["model"], torch.load(io.BytesIO(content))["model"]
    for key in ("x", "p"):
        assert ours[key].shape == theirs[key].shape
        assert ours[key].tolist() == theirs[key].tolist()


@settings(max_examples=400)
@given(st.integers(0, len(PLAIN) - 1), st.integers(0, 7), st.booleans())
def test_a_damaged_file_is_rejected_or_gives_the_very_same_weights(index, bit, cut):
    try:
        assert digest(PLAIN[:index] if cut else flipped(PLAIN, index, 1 << bit)) == digest(PLAIN)
    except InvalidCheckpoint as error:
        assert ": " in str(error)  # noqa: PT017


@settings(max_examples=400)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 2), st.binary(max_size=3)), min_size=1, max_size=3))
def test_a_mangled_pickle_with_a_right_crc_raises_nothing_else(edits):
    def mangle(pickled):
        for where, length, insert in edits:
            start = int(where * len(pickled))
            pickled = pickled[:start] + insert + pickled[start + length :]
        return pickled

    try:
        assert len(digest(with_pickle(mangle, NUMPY))) == 64
    except InvalidCheckpoint as error:
        assert ": " in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    "pickled",
    [
        b"\x80\x02}r\xff\xff\xff\x7f.",  # a memo of 2**31 entries
        b"\x80\x02})" + b"\x85" * 100_000 + b"Ns.",  # a key nested too deeply to hash
        b"\x80\x02})q\x00" + b"h\x00\x86q\x00" * 200 + b"Ns.",  # a key of 2**200 parts
    ],
    ids=["memo", "deep", "wide"],
)
def test_pickles_that_would_exhaust_pythons_unpickler_are_harmless(pickled):
    assert inert_pickle.load(pickled) == ({}, [])


def test_minus_infinity_is_allowed_only_in_a_mask_of_a_users_network():
    own = merge(toys.PPO, {"network": {"name": "toy_dict"}})

    def weights(key, value, params):
        content = with_model({key: torch.tensor([0.0, value])})
        return actor_weights(parse_checkpoint("file.pth", content, Limits()), params)

    assert weights("a2c_network.attention_mask", -np.inf, own).arrays["a2c_network.attention_mask"][1] == -np.inf
    for refused in (("a2c_network.mask", np.nan, own), ("a2c_network.bias", -np.inf, own), ("mask", -np.inf, toys.PPO)):
        with pytest.raises(InvalidCheckpoint, match="not finite"):
            weights(*refused)
