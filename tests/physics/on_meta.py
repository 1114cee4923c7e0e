"""A stand-in for physics on a GPU. Torch's meta device has no data, so a read to the host raises."""


class StandInPhysics:
    assumptions = ()

    def __init__(self, real):
        self.state = type(real.state)(*(tensor.to("meta") for tensor in real.state))
        self.diverged, self.substeps = real.diverged.to("meta"), real.substeps

    def step(self, active, control=None):
        for index in range(self.substeps) if control else ():
            control(index)

    def forget_overflow(self, envs):
        pass
