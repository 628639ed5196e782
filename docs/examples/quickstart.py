"""Search over the learning rate, λ and the batch size on real data, then check the default fit against scikit-learn."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from sklogreg import GDLogisticRegression, MapFeature

data = load_breast_cancer()
X, y = data.data[:, :2], data.target  # Each tumour's mean radius and mean texture, and whether it is benign.

model = GDLogisticRegression(random_state=0)
pipeline = Pipeline([("scale", StandardScaler()), ("terms", MapFeature()), ("model", model)])
grid = {
    "model__alpha": ["auto", 0.001, 0.01, 0.1, 1, 10],  # The learning rate.
    "model__reg_lambda": [0, 0.01, 1, 100],  # The penalty.
    "model__batch_size": [None, 16, 1],
}
print("Searching. Some of these rates fall short, and will say why. A first run also compiles for some seconds.")
search = GridSearchCV(pipeline, grid).fit(X, y)
winner = search.best_estimator_["model"]
print(f"\nBest of {len(search.cv_results_['params'])} cells: {search.best_params_}")
automatic = search.cv_results_["mean_test_score"][search.cv_results_["param_model__alpha"] == "auto"]
print(f'Its held-out accuracy is {search.best_score_:.1%}. The best with alpha="auto" is {automatic.max():.1%}.')
print(f"Its refit ended with {winner.stop_reason_!r}, at J = {winner.loss_:.4f}.")

# At its defaults, scikit-learn stops short on these terms. Newton's method with a tight tolerance finds its optimum.
exact = LogisticRegression(solver="newton-cholesky", tol=1e-12)
theirs = make_pipeline(StandardScaler(), PolynomialFeatures(6), exact).fit(X, y)
ours = pipeline.fit(X, y)
difference = np.abs(ours.predict_proba(X) - theirs.predict_proba(X)).max()
print(
    f"\nThe default fit ends with {model.stop_reason_!r}, at J = {model.loss_:.4f}, in {model.n_iter_[0]} iterations."
)
print(f"Its probabilities are within {difference:.0e} of those at scikit-learn's optimum.")
