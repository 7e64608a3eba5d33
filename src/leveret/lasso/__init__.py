"""Lasso, elastic net and L1 logistic regression, solved to a certified duality gap.

A fit goes `problem` → `path` → `solver` → `working_set` → `subproblem` → `coordinate_descent` or `active_set`.
"""
