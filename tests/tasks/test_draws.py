import torch

from isaac_eval.tasks.draws import Draws


def splitmix64(state):
    while True:
        state = bits = (state + 0x9E3779B97F4A7C15) % 2**64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        yield bits ^ bits >> 31


def test_each_env_reads_its_own_splitmix_stream_and_only_when_it_resets():
    draws = Draws(4, 5, torch.device("cpu"))
    draws.seed(-7)
    streams = [splitmix64(start) for start in draws.position[:, 0].tolist()]
    for rows in ([1, 1, 1, 1], [0, 1, 0, 0], [1, 0, 1, 1], [1, 1, 1, 1]):
        drawn = draws.next(torch.tensor(rows, dtype=torch.bool)[:, None])
        for env in (env for env in range(4) if rows[env]):
            top = [next(streams[env]) >> 40 for _ in range(5)]
            assert drawn[env].tolist() == [(bits - 2**24 * (bits >= 2**23)) / 2**23 for bits in top]


def test_an_envs_numbers_do_not_depend_on_the_batch_size():
    small, large = Draws(2, 3, torch.device("cpu")), Draws(50, 3, torch.device("cpu"))
    small.seed(1)
    large.seed(1)
    everyone = torch.tensor([[True]])
    assert torch.equal(small.next(everyone), large.next(everyone)[:2])
