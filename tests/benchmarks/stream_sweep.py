"""Stream hundreds of real tables as they come, and see how much of the possible gain one pass misses.

Run it as ``python -m benchmarks.stream_sweep``. A stream's regret is (J − J*) / (J of the intercepts alone − J*).
"""

import argparse
import sys
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from joblib import Parallel, delayed
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler

from benchmarks.measure import quietly
from benchmarks.sweep import choose_label, complete_rows, count_coefficients, problem, table_names
from oracles import cost, data_file, intercepts_cost, read_npz, with_warnings
from sklogreg import GDLogisticRegression

#: A longer table is sampled.
FEWEST_ROWS, MOST_ROWS, MOST_COEFFICIENTS = 1500, 10_000, 20_000
FILES = "spambase credit_default flights shuttle letter mnist5k khan a9a w8a agaricus sms_spam reuters_r8 coded"
#: A balanced design leaves nothing to gain, and so no regret. It is left out if the fit gains under this many nats.
LEAST_GAIN = 1.0
CHUNK, OTHER_CHUNKS = 200, (20, 2000)
PENALTIES = {"defaults": (1.0, 0.0), "L1": (1.0, 1.0), "λ=0": (0.0, 0.0)}
PEER_RATES = (1e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1, 1.0)


def load_table(name, seed):
    rows = complete_rows(name)
    rows = rows.sample(MOST_ROWS, random_state=seed) if len(rows) > MOST_ROWS else rows
    label = choose_label(name, rows, seed, count_coefficients(rows) <= MOST_COEFFICIENTS)
    return None if label is None or len(rows) < FEWEST_ROWS else (f"{name}: {label}", *problem(rows, label))


def load_file(name):
    return (name, *read_npz(path)) if (path := data_file(f"{name}.npz")) else None


def stream(X, y, form, size, reg_lambda=1.0, l1_ratio=0.0):
    """J after one pass, and whether the stream warned."""
    model, classes = GDLogisticRegression(reg_lambda=reg_lambda, l1_ratio=l1_ratio), np.unique(y)

    def feed():
        for start in range(0, len(y), size):
            chunk = X[start : start + size]
            model.partial_fit(chunk.toarray() if form == "dense" else chunk, y[start : start + size], classes)

    warned = bool(with_warnings(feed)[1])
    return cost(model, X, y, reg_lambda, l1_ratio), warned


def peer_cost(X, y):
    """The least J of one pass of averaged SGD, on columns that were standardised with all the rows."""
    dense = X.shape[0] * X.shape[1] <= 1e7
    scaler = StandardScaler(with_mean=dense)
    scaled, costs = scaler.fit_transform(X.toarray() if dense else X), []
    for rate in PEER_RATES:
        model = SGDClassifier("log_loss", alpha=1 / len(y), learning_rate="constant", eta0=rate, average=True)
        model.set_params(shuffle=False).partial_fit(scaled, y, np.unique(y))
        own = quietly(model.predict_proba, scaled)[np.arange(len(y)), y]
        costs.append(-np.log(own + 1e-300).mean() + ((model.coef_ / scaler.scale_) ** 2).sum() / (2 * len(y)))
    return np.nanmin(costs)


def check(load, n_shuffles):
    """A record for each stream of one data set."""
    if (loaded := load()) is None:
        return []
    name, X, y = loaded
    least, start, X = quietly(GDLogisticRegression().fit, X, y).loss_, intercepts_cost(y), sp.csr_array(X, dtype=float)
    if (start - least) * len(y) < LEAST_GAIN:
        return [{"case": name, "kind": "no gain"}]
    records = []

    def record(kind, shuffle, form, found, peer=np.nan):
        regret, peer = ((value - least) / (start - least) for value in (found[0], peer))
        records.append({"case": name, "kind": kind, "shuffle": shuffle, "form": form, "regret": regret, "peer": peer})
        records[-1]["warned"] = found[1]

    for shuffle in range(n_shuffles):
        order = np.random.default_rng(shuffle).permutation(len(y))
        rows, labels = X[order], y[order]
        peer = peer_cost(rows, labels)
        for form in ("dense", "CSR"):
            for kind, penalty in PENALTIES.items():
                found = stream(rows, labels, form, CHUNK, *penalty)
                record(kind, shuffle, form, found, peer if kind == "defaults" else np.nan)
    for size in OTHER_CHUNKS:
        record(f"chunks of {size}", shuffle, "dense", stream(rows, labels, "dense", size))
    order = np.argsort(labels, kind="stable")
    record("sorted", shuffle, "dense", stream(rows[order], labels[order], "dense", CHUNK))
    return records


def report(results):
    """Print the figures, and each stream that falls short. Return whether all is well."""
    no_gain = results["kind"] == "no gain"
    print(f"{results['case'][~no_gain].nunique()} data sets, and {no_gain.sum()} with nothing to gain\n")
    results = results[~no_gain].astype({"warned": bool})
    regret, kind = results["regret"].fillna(np.inf), results["kind"]
    tests = {"≤ 5%": regret <= 0.05, "≤ 25%": regret <= 0.25, "≤ 100%": regret <= 1, "warned": results["warned"]}
    table = pd.DataFrame({"streams": 1} | tests).groupby(kind, sort=False).sum()
    print(table.join(regret.groupby(kind).agg(["median", "max"])).to_string(float_format="{:.2g}".format))

    defaults = results[kind == "defaults"]
    ahead, near = (defaults["regret"] < defaults["peer"]).mean(), (defaults["regret"] <= 0.05).mean()
    forms = defaults.pivot_table("regret", ["case", "shuffle"], "form")
    print(f"\nAt the defaults, {near:.1%} are within 5%.")
    print(f"{ahead:.1%} are below averaged SGD, whose median regret is {defaults['peer'].median():.2f}.")
    print(f"Dense and CSR differ in regret by at most {(forms['dense'] - forms['CSR']).abs().max():.2g}.\n")
    limit = np.where(kind == "defaults", 0.25, 1.0)
    short = np.where(kind == "sorted", (regret > 1) & ~results["warned"], (regret > limit) | results["warned"])
    print(results[short].to_string(index=False, float_format="{:.2f}".format) if short.any() else "None falls short.")
    return not short.any() and min(ahead, near) >= 0.9


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stream_sweep", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="which column of each table becomes the label")
    parser.add_argument("--shuffles", type=int, default=3, help="how many orders of each table's rows")
    parser.add_argument("-k", default="", help="run only the data sets whose names contain this")
    options = parser.parse_args()
    loads = [partial(load_file, name) for name in FILES.split()]
    loads += [partial(load_table, name, options.seed) for name in table_names(FEWEST_ROWS, np.inf)]
    found = Parallel(-1)(delayed(check)(load, options.shuffles) for load in loads if options.k in load.args[0])
    sys.exit(int(not report(pd.DataFrame([record for records in found for record in records]))))


if __name__ == "__main__":
    main()
