"""The estimator of state-space networks.

network      the model, its run, and the run's derivatives by the weights
subspace     a linear model to start from, without iteration
stability    stable poles, and the Kalman gain of the observer
training     the whole method: start, add tanh units, lower the output error, cross-validate
"""
