"""Handwritten digits in a latent space, and half-hidden ones restored."""

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import load_digits

import stratagp as sg

pixels, digits = load_digits(n_class=4, return_X_y=True)
model = sg.GPLVM(8, scale="common", n_inducing=40, max_iter=100).fit(pixels[:300])

hidden = pixels[300:308].copy()
hidden[:, 32:] = np.nan
rows = [
    np.hstack(each.reshape(-1, 8, 8)) for each in (pixels[300:308], hidden, model.impute(hidden))
]

figure, axes = pyplot.subplot_mosaic(
    "ab;ac", figsize=(11, 5), layout="constrained", width_ratios=[3, 2]
)
sg.plots.latent_space(model, digits[:300], ax=axes["a"])
sg.plots.dimensions(model, ax=axes["b"])
spaced = [np.pad(row, ((1, 1), (0, 0))) for row in rows]
axes["c"].imshow(np.vstack(spaced), cmap="Greys", vmin=0, vmax=16)
axes["c"].set(xticks=[], title="New digits")
axes["c"].set_yticks([5, 15, 25], ["true", "given", "filled"])
figure.savefig("latent_space.png", dpi=90)
