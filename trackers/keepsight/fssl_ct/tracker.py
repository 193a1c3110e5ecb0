from keepsight.fssl_ct import grey
from keepsight.fssl_ct.features import draw_features
from keepsight.model import Model, Sighting


class FsslCt(Model):
    def __init__(self, params):
        super().__init__()
        self.params = params
        self.settings = grey.Settings(*(getattr(params, f) for f in grey.Settings._fields))
        self.pool = self.allocate("pool", (params.features, 4, 5), -1, 1)
        self.target = self.allocate("target", (2, params.features), -1e6, 1e6)
        self.background = self.allocate("background", (2, params.features), -1e6, 1e6)

    def reach(self, pose, spread):
        p = self.params
        margin = p.search_radius * spread + p.coarse_step + p.background_radius + 1
        return pose.width / 2 + margin, pose.height / 2 + margin

    def start(self, pixels, pose):
        draw_features(self.pool, self.chance, self.params.sub_regions)
        grey.step(pixels, pose, 1.0, True, self.pool, self.target, self.background, self.chance, self.settings)

    def locate(self, pixels, pose, spread):
        return Sighting(*grey.step(pixels, pose, spread, False, self.pool, self.target, self.background, self.chance, self.settings), None)

    def learn(self, sighting):
        pass


build = FsslCt
