from keepsight.model import Model, Sighting
from keepsight.sparse_pf import proto


class SparsePf(Model):
    def __init__(self, params):
        super().__init__()
        self.params = params
        self.settings = proto.Settings(*(type_(getattr(params, f)) for f, type_ in proto.Settings.__annotations__.items()))
        self.arrays = (
            self.allocate("particles", (params.particles // params.rounds, 5), -1e3, 1e3),
            self.allocate("templates", (params.templates, 1024), -10, 10),
            self.allocate("weights", (params.templates,), 0, 1),
        )

    def reach(self, pose, spread):
        margin = 4 * self.params.position_sigma * spread * (pose.width * pose.height) ** 0.5 + 0.1 * max(pose.width, pose.height)
        return pose.width * 0.6 + margin, pose.height * 0.6 + margin

    def start(self, pixels, pose):
        proto.step(pixels, pose, 1.0, True, *self.arrays, self.chance, self.settings)

    def locate(self, pixels, pose, spread):
        return Sighting(*proto.step(pixels, pose, spread, False, *self.arrays, self.chance, self.settings), None)

    def learn(self, sighting):
        pass


build = SparsePf
