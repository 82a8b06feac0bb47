"""A plugin that plants a regression in any suite: each `Array.get` reads its data twice."""

import pyopencl.array as cla

plain = cla.Array.get


def get(self, *args, **kwargs):
    plain(self)
    return plain(self, *args, **kwargs)


cla.Array.get = get
