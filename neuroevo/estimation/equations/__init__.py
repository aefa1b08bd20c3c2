"""Fit a user's own equations to a log.

fit          their output error on some rows, as Levenberg-Marquardt needs it
descent      from a point of the ranges to the nearest optimum, with an integrator that holds the tolerance
uncertainty  intervals, and what the log cannot tell
observer     the gain by which readings correct the states
learning     a network for what is left
training     all of these in turn
"""
