"""Each solver as `prepare(X, y, loss)`, which returns `fit(alphas, tol)`, or None for what it cannot solve.

`fit` returns one row of coefficients for each alpha. No model has an intercept, since liblinear penalizes it
and celer's logistic regression has none. Converting the data to a solver's own format is not timed.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse

_UNLIMITED = 10**6


def prepare_leveret(X, y, loss, threads=1):
    import leveret

    def fit(alphas, tol):
        options = {"fit_intercept": False, "tol": tol, "n_jobs": threads}
        if len(alphas) > 1:
            return leveret.lasso_path(X, y, loss=loss, alphas=alphas, **options).coefs
        model = leveret.Lasso if loss == "squared" else leveret.SparseLogisticRegression
        return model(alphas[0], **options).fit(X, y).coef_.reshape(1, -1)

    return fit


def prepare_sklearn(X, y, loss, gram=False):
    from sklearn.linear_model import Lasso, lasso_path

    def fit(alphas, tol):
        options = {"tol": tol, "max_iter": _UNLIMITED, "precompute": gram, "copy_X": False}
        if len(alphas) > 1:
            return lasso_path(X, y, alphas=alphas, **options)[1].T
        return [Lasso(alphas[0], fit_intercept=False, **options).fit(X, y).coef_]

    return fit if loss == "squared" else None  # its fastest logistic solver is liblinear


def prepare_sklearn_gram(X, y, loss):
    return prepare_sklearn(X, y, loss, gram=True) if X.shape[0] > X.shape[1] else None


def prepare_liblinear(X, y, loss):
    from liblinear import liblinearutil

    def fit(alphas, tol):
        models = [
            liblinearutil.train(problem, f"-s 6 -q -e {tol} -c {1 / len(y) / alpha}") for alpha in alphas
        ]
        return [np.ctypeslib.as_array(model.w, (X.shape[1],)) * model.label[0] for model in models]

    if loss == "squared":
        return None
    problem = liblinearutil.problem(y, sparse.csr_matrix(X))
    return fit


def prepare_celer(X, y, loss):
    from celer import celer_path

    kind, scale = ("lasso", 1) if loss == "squared" else ("logreg", len(y))
    options = {"max_iter": 200, "prune": True, "use_PN": loss == "logistic"}
    return lambda alphas, tol: celer_path(X, y, kind, alphas=alphas * scale, tol=tol, **options)[1].T


def prepare_skglm(X, y, loss):
    import skglm

    def fit(alphas, tol, X=X):
        kind = skglm.Lasso if loss == "squared" else skglm.SparseLogisticRegression
        model = kind(alphas[0], tol=tol, max_iter=200, fit_intercept=False, warm_start=True)
        if len(alphas) > 1 and loss == "squared":
            return model.path(X, y, alphas)[1].T
        return [model.set_params(alpha=alpha).fit(X, y).coef_.ravel().copy() for alpha in alphas]

    subset = X[:, np.argsort(-abs(X.T @ y))[:20]]
    subset = subset if sparse.issparse(subset) else np.asfortranarray(subset)
    for ratios in ([0.1], [0.5, 0.1]):  # triggers JIT compilation
        fit(abs(subset.T @ y).max() / len(y) * np.array(ratios), 1e-6, subset)
    return fit


def prepare_adelie(X, y, loss):
    import adelie

    def fit(alphas, tol):
        matrix = adelie.matrix.sparse(X) if sparse.issparse(X) else X
        family = adelie.glm.gaussian(y) if loss == "squared" else adelie.glm.binomial((y > 0) * 1.0)
        options = {"intercept": False, "early_exit": False, "progress_bar": False, "max_iters": 10**8}
        return adelie.grpnet(matrix, family, lmda_path=alphas, tol=tol, irls_tol=tol, **options).betas

    return fit


_GLMNET = """
suppressMessages(library(glmnet)); glmnet.control(fdev = 0, devmax = 1, pmin = 1e-15)
read <- function(name) readBin(name, "double", file.size(name) / 8)
shape <- read("shape"); y <- read("y"); alphas <- read("alphas")
X <- if (file.exists("rows")) sparseMatrix(
    i = read("rows"), p = read("starts"), x = read("values"), dims = shape, index1 = FALSE
) else matrix(read("values"), shape[1])
fit <- function(lambda) glmnet(
    X, y, "{family}", lambda = lambda, thresh = {tol}, intercept = FALSE, standardize = FALSE, maxit = 1e8
)
invisible(fit(alphas[1]))
seconds <- Inf
repeats <- 0
while (repeats < 1 || (repeats < 3 && seconds < 0.3)) {{
    seconds <- min(seconds, system.time(model <- fit(alphas))[["elapsed"]]); repeats <- repeats + 1
}}
writeBin(c(seconds, unlist(summary(model$beta), use.names = FALSE)), "result")
"""


def prepare_glmnet(X, y, loss):
    """Runs in R, which does its own timing: `fit` returns the seconds too."""

    def fit(alphas, tol):
        arrays = {"shape": X.shape, "y": y, "alphas": alphas}
        if sparse.issparse(X):
            arrays |= {"values": X.data, "rows": X.indices, "starts": X.indptr}
        else:
            arrays["values"] = X.ravel("F")
        script = _GLMNET.format(family="gaussian" if loss == "squared" else "binomial", tol=tol)
        with tempfile.TemporaryDirectory() as directory:
            for name, array in arrays.items():
                np.asarray(array, float).tofile(Path(directory, name))
            subprocess.run(["Rscript", "-"], input=script, text=True, cwd=directory, check=True)
            result = np.fromfile(Path(directory, "result"))
        features, steps, values = result[1:].reshape(3, -1)
        indices = steps.astype(int) - 1, features.astype(int) - 1
        return sparse.csr_array((values, indices), (len(alphas), X.shape[1])), result[0]

    return fit


# Each solver's `prepare`, and the initial tolerance of the search.
SOLVERS = {
    "leveret": (prepare_leveret, 1e-3),
    "glmnet": (prepare_glmnet, 1e-7),
    "sklearn-gram": (prepare_sklearn_gram, 1e-2),
    "skglm": (prepare_skglm, 1e-5),
    "liblinear": (prepare_liblinear, 1e-2),
    "celer": (prepare_celer, 1e-2),
    "adelie": (prepare_adelie, 1e-7),
    "sklearn": (prepare_sklearn, 1e-2),
}
