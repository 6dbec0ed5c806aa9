"""Fitting and scoring. A GMM is an HMM with one state, so one engine serves both.

In reading order: `parameters` (the arrays), `recursions` (the textbook algorithms),
`emissions`, `posteriors`, `initial` and `em` (training), `scoring` (all pairs), and
`wrappers` (the pomegranate classes that readers hold). `lanes` holds the bit tricks.
"""
