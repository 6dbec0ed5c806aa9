"""Fitting and scoring. A GMM is an HMM with one state, so the same code serves both.

In reading order, on bare arrays: `parameters`, `recursions` (the textbook algorithms), `initial`,
`floor` and `em` (training), `scoring`, `categorical` (symbols) and `counting` (known states).

Around those are the interfaces: `fit` (the functions that readers call), `wrappers`, `reading` and
`emissions` (the pomegranate models that they return) and `estimators` (for scikit-learn).
`engine` makes the arithmetic quick, as `stock` and `building` do pomegranate's import and its
constructors. No result depends on reading those three.
"""
