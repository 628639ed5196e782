"""Draw the README's picture: the same mapped model under three penalties."""

import sys

from matplotlib import pyplot
from sklearn.datasets import make_moons
from sklearn.pipeline import make_pipeline

from sklogreg import GDLogisticRegression, MapFeature, plot

X, y = make_moons(120, noise=0.3, random_state=3)
figure, axes = pyplot.subplots(1, 3, figsize=(10, 3), layout="constrained", sharey=True)
for reg_lambda, ax in zip([1e-4, 0.3, 300], axes, strict=True):
    model = make_pipeline(MapFeature(), GDLogisticRegression(reg_lambda=reg_lambda)).fit(X, y)
    plot.plot_decision_boundary(model, X, y, shade=True, ax=ax).label_outer()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "boundaries.png", dpi=90)
