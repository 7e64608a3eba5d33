import numpy as np
import pytest
from scipy import sparse

import leveret
from leveret.errors import DataError

COUNTS = np.random.default_rng(0).poisson(1, (40, 30))
LABELS = COUNTS[:, 0] + COUNTS[:, 1]


def fit_and_reload(estimator):
    estimator.fit(COUNTS, LABELS).save("model")
    return leveret.load("model")


OPERATIONS = {
    "fit": lambda X: leveret.Lasso().fit(X, LABELS),
    "cross-validate": lambda X: leveret.LassoCV().fit(X, LABELS),
    "shotgun": lambda X: leveret.shotgun_lasso(X, LABELS, 1),
    "predict": lambda X: leveret.Lasso(0.01).fit(COUNTS, LABELS).predict(X),
    "saved Lasso": lambda X: fit_and_reload(leveret.Lasso(0.01)).predict(X),
    "fit online": lambda X: leveret.Regressor(passes=1).fit(X, LABELS),
    "learn": lambda X: leveret.Model().learn(X, LABELS),
    "predict online": lambda X: leveret.Regressor(passes=1).fit(sparse.csr_array(COUNTS), LABELS).predict(X),
    "predict scaled": lambda X: leveret.Regressor(passes=1).fit(COUNTS, LABELS).predict(X),
    "fit topics": lambda X: leveret.TopicModel(2).fit(X),
    "transform": lambda X: leveret.TopicModel(2, max_iter=1).fit(COUNTS).transform(X),
    "saved topics": lambda X: fit_and_reload(leveret.TopicModel(2, max_iter=1)).transform(X),
}


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("index", [2**30, -(2**30)])
def test_out_of_range_index_is_rejected(operation, layout, index, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = sparse.csr_array(COUNTS.astype(float)).asformat(layout)
    (X.col if layout == "coo" else X.indices)[0] = index
    with pytest.raises(DataError, match="malformed"):
        OPERATIONS[operation](X)
