"""Search over the learning rate, λ and the batch size on real data, then compare with scikit-learn."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklogreg import GDLogisticRegression, MapFeature, compare_with_sklearn

data = load_breast_cancer()
X, y = data.data[:, [0, 1, 4, 7]], data.target  # mean radius, texture, smoothness and concave points

pipeline = Pipeline(
    [
        ("scale", StandardScaler()),
        ("terms", MapFeature(degree=2)),
        # Every cell gets the same 300 epochs.
        ("model", GDLogisticRegression(stop="iter", max_iter=300, random_state=0)),
    ]
)
grid = {"model__alpha": [0.01, 0.1, 0.3], "model__reg_lambda": [0.1, 1.0, 10.0], "model__batch_size": [None, 128, 32]}
# Log-loss, since accuracy can favour a run that diverged.
folds = StratifiedKFold(5, shuffle=True, random_state=0)
search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=folds, error_score="raise")
print("Searching. The first run also compiles the kernels, which takes some seconds.")
search.fit(X, y)
print(f"Best of {len(search.cv_results_['params'])} cells: {search.best_params_}")
print(f"Its held-out log-loss: {-search.best_score_:.4f}\n")
print(compare_with_sklearn(search, X, y))
