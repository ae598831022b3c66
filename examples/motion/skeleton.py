"""Acclaim motion capture: a skeleton (.asf), its frames (.amc or a table), and joint positions."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

METRES = 0.056444  # in a unit of length of the CMU files


def _turn(degrees):
    return Rotation.from_euler("xyz", degrees, degrees=True)


class Skeleton:
    def __init__(self, path):
        bones, hierarchy = Path(path).read_text().split(":bonedata")[1].split(":hierarchy")
        self.bones = {}
        for block in re.findall(r"begin(.*?)\bend\b", bones, re.DOTALL):
            fields = {words[0]: words[1:] for words in map(str.split, block.splitlines()) if words}
            offset = np.array(fields["direction"], float) * float(fields["length"][0]) * METRES
            axes = _turn(np.array(fields["axis"][:3], float))
            self.bones[fields["name"][0]] = offset, axes, fields.get("dof", [])
        families = map(str.split, hierarchy.splitlines())
        self.links = [(words[0], child) for words in families for child in words[1:]]

    def read(self, path):
        """An .amc file as a table with a column for each channel, such as `lfemur_rx`."""
        channels = {name: bone[2] for name, bone in self.bones.items()}
        channels["root"], frames = ["tx", "ty", "tz", "rx", "ry", "rz"], []
        for name, *values in filter(None, map(str.split, Path(path).read_text().splitlines())):
            if name.isdigit():
                frames.append({"frame": int(name)})
            elif name in channels:
                names = (f"{name}_{each}" for each in channels[name])
                frames[-1] |= zip(names, map(float, values), strict=True)
        return pd.DataFrame(frames)

    def positions(self, frames):
        """The end of each bone in metres from the root, as (frames, 3), with y upward."""

        def angles(name):
            return _turn(
                frames.reindex(columns=[f"{name}_r{a}" for a in "xyz"], fill_value=0).to_numpy(
                    copy=True
                )
            )

        turns, ends = {"root": angles("root")}, {"root": np.zeros((len(frames), 3))}
        for parent, name in self.links:
            offset, axes, _ = self.bones[name]
            turns[name] = turns[parent] * axes * angles(name) * axes.inv()
            ends[name] = ends[parent] + turns[name].apply(offset)
        return ends
